"""Seeded fine-tuning of victims. The best validation epoch is kept, and a matching checkpoint is reused."""

import copy
import json
import math
import random
import time
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import torch
from filelock import FileLock
from torch import Tensor, nn
from tqdm.auto import tqdm
from transformers import PreTrainedModel

from clarelib.files.digest import digest
from clarelib.files.outputs import write_whole
from clarelib.models.hardware import best_device, without_cudnn_attention
from clarelib.models.loading import load_model, load_tokenizer
from clarelib.models.victims.textcnn import TextCNN
from clarelib.requests import VictimInput
from clarelib.results import Json
from clarelib.study.profiles import TEXTCNN, Recipe

CHECKPOINT_FORMAT = 1
# Longer than in training, so that a sampled row of 100 words is not refused for its word pieces.
TOKENS_READ = 256


class _Transformer(nn.Module):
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
            self.model = _with_adapter(self.model, recipe.lora_rank)

    def forward(self, texts: Sequence[VictimInput]) -> Tensor:
        # Few distinct lengths, since oneDNN builds its bf16 kernels anew for each shape.
        sizes = {"max_length": self.max_tokens, "pad_to_multiple_of": math.gcd(8, self.max_tokens)}
        batch = self.tokenizer(texts, padding=True, truncation=True, return_tensors="pt", **sizes)
        logits: Tensor = self.model(**batch.to(self.model.device)).logits
        return logits

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        if self.is_adapter:
            self.model.config.save_pretrained(folder)  # for the names of the classes
            (folder / "README.md").unlink()  # peft's empty model card
        else:
            self.tokenizer.model_max_length = TOKENS_READ
            self.tokenizer.save_pretrained(folder)


def _with_adapter(model: PreTrainedModel, rank: int) -> PreTrainedModel:
    import peft

    # An adapter is too small to overfit in a few epochs, and dropout takes a third of a CPU's time.
    for part in model.modules():
        if isinstance(part, nn.Dropout):
            part.p = 0.0
    config = peft.LoraConfig(task_type="SEQ_CLS", r=rank, lora_alpha=rank, target_modules="all-linear")
    # On a CPU, the backward pass of fused attention is the slower, and peft would copy every bf16 input to fp32.
    model.set_attn_implementation("eager")
    adapted = peft.get_peft_model(model, config)
    for part in adapted.modules():
        if isinstance(part, peft.tuners.lora.LoraLayer):
            part.cast_input_dtype_enabled = False
    return adapted


def victim_inputs(rows: pd.DataFrame) -> list[VictimInput]:
    return [(text, pair) if pair else text for text, pair in zip(rows.text, rows.text_pair, strict=True)]


def _batches(texts: Sequence[VictimInput], size: int, rng: random.Random) -> list[list[int]]:
    """Shuffled batches of texts of like length, which spares most of the padding."""
    order = rng.sample(range(len(texts)), len(texts))
    batches = []
    for start in range(0, len(order), 50 * size):
        block = sorted(order[start : start + 50 * size], key=lambda i: len("".join(texts[i])))
        batches += [block[i : i + size] for i in range(0, len(block), size)]
    return rng.sample(batches, len(batches))


@torch.inference_mode()
def _accuracy(model: nn.Module, rows: pd.DataFrame, labels: Sequence[str]) -> float:
    texts, gold = victim_inputs(rows), torch.tensor([labels.index(label) for label in rows.label])
    model.eval()
    batches = _batches(texts, 32, random.Random(0))
    return sum(int((model([texts[i] for i in b]).argmax(dim=1).cpu() == gold[b]).sum()) for b in batches) / len(rows)


def train(
    recipe: Recipe,
    rows: pd.DataFrame,
    validation: pd.DataFrame,
    labels: Sequence[str],
    root: Path,
    device_name: str = "auto",
    fp16: bool = False,
) -> Path:
    """The folder, under `root`, of a victim trained on these rows. Its `training.json` says how it went.

    `fp16` is a GPU's mixed precision. Like the device, it is no part of the checkpoint's name.
    """
    identity = {
        "recipe": recipe.stored(),
        "labels": list(labels),
        "data": digest([part[["label", "text", "text_pair"]].to_numpy().tolist() for part in (rows, validation)]),
    }
    folder = root / digest(identity)
    root.mkdir(parents=True, exist_ok=True)
    # Jobs that need one victim take turns, and only the first trains it.
    with FileLock(folder.with_suffix(".turn")):
        if not (folder / "training.json").exists():
            log = _fit(recipe, rows, validation, labels, folder, best_device(device_name), fp16)
            # Written last: its presence says that the checkpoint is whole.
            write_whole(
                folder / "training.json", json.dumps({"format": CHECKPOINT_FORMAT, **identity, **log}, indent=1)
            )
    return folder


def _fit(
    recipe: Recipe,
    rows: pd.DataFrame,
    validation: pd.DataFrame,
    labels: Sequence[str],
    folder: Path,
    device: torch.device,
    fp16: bool,
) -> Json:
    began, rng = time.perf_counter(), random.Random(recipe.seed)
    torch.manual_seed(recipe.seed)
    texts, gold = victim_inputs(rows), torch.tensor([labels.index(label) for label in rows.label], device=device)
    model = (
        TextCNN.for_texts([*rows.text, *rows.text_pair], labels)
        if recipe.base == TEXTCNN
        else _Transformer(recipe, labels)
    )
    model.to(device)
    steps = recipe.epochs * math.ceil(len(rows) / recipe.batch_size)
    optimizer = torch.optim.AdamW(model.parameters(), lr=recipe.learning_rate, fused=True)
    warm_up = max(1, steps // 10)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min((step + 1) / warm_up, 1 - step / steps))

    scaler, reduced = torch.amp.GradScaler(device.type, enabled=fp16), torch.float16 if fp16 else torch.bfloat16
    accuracies: list[float] = []
    with tqdm(total=steps, desc="training", leave=False, disable=None) as progress, without_cudnn_attention():
        for _ in range(recipe.epochs):
            model.train()
            for batch in _batches(texts, recipe.batch_size, rng):
                with torch.autocast(device.type, reduced) if fp16 or recipe.bf16 else nullcontext():
                    loss = nn.functional.cross_entropy(model([texts[i] for i in batch]), gold[batch])
                torch.autograd.backward(scaler.scale(loss))
                scaler.unscale_(optimizer)
                nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                scaler.step(optimizer)
                scaler.update()
                schedule.step()
                optimizer.zero_grad()
                progress.update()
            accuracy = _accuracy(model, validation, labels)
            if accuracy > max(accuracies, default=-1):
                best = copy.deepcopy(model.state_dict())
            accuracies.append(accuracy)

    model.load_state_dict(best)
    folder.mkdir(parents=True, exist_ok=True)
    model.cpu().save(folder)
    return {"train_rows": len(rows), "steps": steps, "validation": accuracies, "seconds": time.perf_counter() - began}
