"""Seeded fine-tuning of victims.

The best validation epoch is kept, and a checkpoint with the same recipe and rows is reused.
Training can take hours, so its state is saved as it goes, and the same call resumes it.
"""

import io
import json
import random
import time
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import torch
from filelock import FileLock
from torch import Tensor, nn
from tqdm.auto import tqdm

from clarelib.files.digest import digest
from clarelib.files.outputs import write_whole
from clarelib.models.hardware import best_device, without_cudnn_attention
from clarelib.models.loading import load_model, load_tokenizer
from clarelib.models.victims.textcnn import TextCNN
from clarelib.requests import VictimInput
from clarelib.results import Json

from .datasets import victim_inputs
from .lora import multiply_fast, with_adapter
from .profiles import TEXTCNN, Recipe

CHECKPOINT_FORMAT = 1
# Longer than in training, so that a sampled row of 100 words is not refused for its word pieces.
TOKENS_READ = 256
SECONDS_BETWEEN_SAVES = 120
BATCHES_SORTED_TOGETHER = 50


def train(
    recipe: Recipe,
    rows: pd.DataFrame,
    validation: pd.DataFrame,
    labels: Sequence[str],
    root: Path,
    device_name: str = "auto",
    fp16: bool = False,
) -> Path:
    """The folder, under `root`, of a victim that is trained on these rows.

    `fp16` is a GPU's mixed precision. Like the device, it is no part of the folder's name.
    """
    columns = ["label", "text", "text_pair"]
    identity = {
        "recipe": recipe.stored(),
        "labels": list(labels),
        "data": digest([part[columns].to_numpy().tolist() for part in (rows, validation)]),
    }
    folder = root / digest(identity)
    root.mkdir(parents=True, exist_ok=True)
    # Jobs that need one victim take turns, and only the first trains it.
    with FileLock(folder.with_suffix(".turn")):
        if not (folder / "training.json").exists():
            training = Training(recipe, rows, labels, best_device(device_name), fp16)
            log = {"format": CHECKPOINT_FORMAT, **identity, **training.fit(validation, folder)}
            # It is written last, so its presence says that the checkpoint is whole.
            write_whole(folder / "training.json", json.dumps(log, indent=1))
            (folder / Training.STATE_FILE).unlink(missing_ok=True)
    return folder


class _Transformer(nn.Module):
    """A pretrained encoder with a new head. Like the TextCNN, it takes texts and gives logits."""

    def __init__(self, recipe: Recipe, labels: Sequence[str]) -> None:
        super().__init__()
        self.max_tokens = recipe.max_tokens
        self.tokenizer = load_tokenizer(recipe.base)
        self.model = load_model(
            "AutoModelForSequenceClassification",
            recipe.base,
            new_head=True,
            ignore_mismatched_sizes=True,
            id2label=dict(enumerate(labels)),
            label2id={label: number for number, label in enumerate(labels)},
        )
        self.is_adapter = recipe.lora_rank is not None
        if recipe.lora_rank is not None:
            self.model = with_adapter(self.model, recipe.lora_rank)

    def forward(self, texts: Sequence[VictimInput]) -> Tensor:
        batch = self.tokenizer(
            texts,
            padding=True,
            truncation=True,
            max_length=self.max_tokens,
            return_tensors="pt",
        )
        logits: Tensor = self.model(**batch.to(self.model.device)).logits  # (texts, classes)
        return logits

    def lengths(self, texts: Sequence[VictimInput]) -> list[int]:
        encoded = self.tokenizer(texts, truncation=True, max_length=self.max_tokens)
        return [len(ids) for ids in encoded.input_ids]

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        if self.is_adapter:
            self.model.config.save_pretrained(folder)  # for the names of the classes
            (folder / "README.md").unlink()  # peft's empty model card
        else:
            self.tokenizer.model_max_length = TOKENS_READ
            self.tokenizer.save_pretrained(folder)


def _lengths(model: nn.Module, texts: Sequence[VictimInput]) -> list[int]:
    if isinstance(model, _Transformer):
        return model.lengths(texts)
    return [len("".join(text)) for text in texts]


def _batches(lengths: Sequence[int], size: int, rng: random.Random) -> list[list[int]]:
    """The rows' numbers, in shuffled batches of like length. That spares most of the padding."""
    order = rng.sample(range(len(lengths)), len(lengths))
    block_size = BATCHES_SORTED_TOGETHER * size
    batches = []
    for start in range(0, len(order), block_size):
        block = sorted(order[start : start + block_size], key=lengths.__getitem__)
        batches += [block[first : first + size] for first in range(0, len(block), size)]
    return rng.sample(batches, len(batches))


@torch.inference_mode()
def _accuracy(model: nn.Module, rows: pd.DataFrame, labels: Sequence[str]) -> float:
    texts = victim_inputs(rows)
    gold = torch.tensor([labels.index(label) for label in rows.label])
    model.eval()
    right = 0
    for batch in _batches(_lengths(model, texts), 32, random.Random(0)):
        predictions = model([texts[row] for row in batch]).argmax(dim=1).cpu()
        right += int((predictions == gold[batch]).sum())
    return right / len(rows)


class Training:
    """One model on its way to being a victim, with all that is needed to go on after a kill."""

    STATE_FILE = "state.pt"

    def __init__(
        self,
        recipe: Recipe,
        rows: pd.DataFrame,
        labels: Sequence[str],
        device: torch.device,
        fp16: bool,
    ) -> None:
        self.labels = labels
        self.device = device
        self.texts = victim_inputs(rows)
        self.gold = torch.tensor([labels.index(label) for label in rows.label], device=device)

        torch.manual_seed(recipe.seed)
        self.model: TextCNN | _Transformer
        if recipe.base == TEXTCNN:
            self.model = TextCNN.for_texts([*rows.text, *rows.text_pair], labels)
        else:
            self.model = _Transformer(recipe, labels)
        self.model.to(device)

        # Every batch is drawn now, so that a step's number is enough to find its rows again.
        rng = random.Random(recipe.seed)
        lengths = _lengths(self.model, self.texts)
        epochs = [_batches(lengths, recipe.batch_size, rng) for _ in range(recipe.epochs)]
        self.batches = [batch for epoch in epochs for batch in epoch]
        self.steps_an_epoch = len(epochs[0])

        parameters = self.model.parameters()
        self.optimizer = torch.optim.AdamW(parameters, lr=recipe.learning_rate, fused=True)
        self.schedule = torch.optim.lr_scheduler.LambdaLR(self.optimizer, self._share_of_rate)
        self.scaler = torch.amp.GradScaler(device.type, enabled=fp16)
        self.reduced_type = torch.float16 if fp16 else torch.bfloat16
        self.is_reduced = fp16 or recipe.bf16
        if recipe.lora_rank:
            first_batch = [self.texts[row] for row in self.batches[0]]
            multiply_fast(self.model, "fp16" if fp16 else recipe.precision, first_batch)

        self.steps_done = 0
        self.seconds = 0.0
        self.accuracies: list[float] = []  # on the validation rows, after each epoch
        self.best_weights: dict[str, Tensor] = {}

    def _share_of_rate(self, step: int) -> float:
        """The learning rate rises over the first tenth of the steps, and then falls to zero."""
        steps = len(self.batches)
        warm_up = max(1, steps // 10)
        return min((step + 1) / warm_up, 1 - step / steps)

    def fit(self, validation: pd.DataFrame, folder: Path) -> Json:
        """Trains to the last step, saves the best epoch in `folder`, and says how it went."""
        state_file = folder / self.STATE_FILE
        if state_file.is_file():
            self._restore(state_file)

        steps = len(self.batches)
        progress = tqdm(
            desc="training", total=steps, initial=self.steps_done, leave=False, disable=None
        )
        saved_at = self.seconds
        with progress, without_cudnn_attention():
            for batch in self.batches[self.steps_done :]:
                began = time.perf_counter()
                self._step(batch)
                if self.steps_done % self.steps_an_epoch == 0:
                    self._end_epoch(validation)
                self.seconds += time.perf_counter() - began
                if self.seconds - saved_at >= SECONDS_BETWEEN_SAVES:
                    self._save(state_file)
                    saved_at = self.seconds
                progress.update()

        self.model.load_state_dict(self.best_weights, strict=False)
        folder.mkdir(parents=True, exist_ok=True)
        self.model.cpu().save(folder)
        return {
            "train_rows": len(self.texts),
            "steps": steps,
            "validation": self.accuracies,
            "seconds": self.seconds,
        }

    def _reduced_precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.reduced_type, enabled=self.is_reduced)

    def _step(self, batch: list[int]) -> None:
        self.model.train()
        with self._reduced_precision():
            logits = self.model([self.texts[row] for row in batch])  # (rows, classes)
            loss = nn.functional.cross_entropy(logits, self.gold[batch])
        torch.autograd.backward(self.scaler.scale(loss))
        self.scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.schedule.step()
        self.optimizer.zero_grad()
        self.steps_done += 1

    def _end_epoch(self, validation: pd.DataFrame) -> None:
        with self._reduced_precision():
            accuracy = _accuracy(self.model, validation, self.labels)
        if accuracy > max(self.accuracies, default=-1):
            self.best_weights = self._trained_weights()
        self.accuracies.append(accuracy)

    def _trained_weights(self) -> dict[str, Tensor]:
        """A copy of the weights that training changes. With an adapter, those are few."""
        return {
            name: weight.detach().clone()
            for name, weight in self.model.named_parameters()
            if weight.requires_grad
        }

    def _save(self, path: Path) -> None:
        state = {
            "weights": self._trained_weights(),
            "optimizer": self.optimizer.state_dict(),
            "schedule": self.schedule.state_dict(),
            "scaler": self.scaler.state_dict(),
            "dropout": torch.get_rng_state(),
            "steps_done": self.steps_done,
            "seconds": self.seconds,
            "accuracies": self.accuracies,
            "best_weights": self.best_weights,
        }
        content = io.BytesIO()
        torch.save(state, content)
        write_whole(path, content.getvalue())

    def _restore(self, path: Path) -> None:
        state = torch.load(path, map_location="cpu", weights_only=True)
        self.model.load_state_dict(state["weights"], strict=False)
        self.optimizer.load_state_dict(state["optimizer"])
        self.schedule.load_state_dict(state["schedule"])
        self.scaler.load_state_dict(state["scaler"])
        torch.set_rng_state(state["dropout"])
        self.steps_done = state["steps_done"]
        self.seconds = state["seconds"]
        self.accuracies = state["accuracies"]
        self.best_weights = state["best_weights"]
