"""Seeded fine-tuning of victims. `01_victims` shows `fine_tune`, and takes a changed copy."""

import json
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import peft
import torch
import transformers
from filelock import FileLock
from torch import Tensor, nn
from transformers.trainer_utils import get_last_checkpoint

from clarelib.files import digest, write_whole
from clarelib.models.public import (
    TextCNN,
    best_device,
    best_precision,
    load_model,
    load_tokenizer,
    without_cudnn_attention,
)
from clarelib.requests import VictimInput
from clarelib.results import Json

from .datasets import victim_inputs
from .profiles import Recipe
from .runs import code_digest
from .victims import FineTune

CHECKPOINT_FORMAT = 1
# Longer than in training, so that a sampled row of 100 words is not refused for its word pieces.
TOKENS_READ = 256
SECONDS_BETWEEN_SAVES = 120


def fine_tune(
    learner: "Learner", recipe: Recipe, rows: pd.DataFrame, validation: pd.DataFrame, **machine: Any
) -> Json:
    """Trains `learner.model`, leaves it at its best epoch, and says how that went."""
    arguments = transformers.TrainingArguments(
        num_train_epochs=recipe.epochs,
        per_device_train_batch_size=recipe.batch_size,
        # The rate rises from zero over a tenth of the steps, and then falls to zero again. An
        # epoch of one step must not be spent at zero.
        learning_rate=recipe.learning_rate,
        warmup_steps=0.1 if len(rows) > recipe.batch_size else 0,
        weight_decay=0.01,
        seed=recipe.seed,
        train_sampling_strategy="group_by_length",  # which spares most of the padding
        eval_strategy="epoch",
        save_strategy="epoch",
        load_best_model_at_end=True,
        metric_for_best_model="accuracy",
        logging_steps=0.05,
        **machine,
    )

    def accuracy(found: Any) -> Json:
        return {"accuracy": float((found.predictions.argmax(axis=1) == found.label_ids).mean())}

    trainer = transformers.Trainer(
        learner.model,
        arguments,
        data_collator=learner.collate,
        train_dataset=learner.encode(rows),
        eval_dataset=learner.encode(validation),
        compute_metrics=accuracy,
        callbacks=[Resumable()],
    )
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train(resume_from_checkpoint=get_last_checkpoint(arguments.output_dir))

    log = trainer.state.log_history
    return {
        "steps": trainer.state.global_step,
        "losses": [line["loss"] for line in log if "loss" in line],
        "validation": [line["eval_accuracy"] for line in log if "eval_accuracy" in line],
    }


class Resumable(transformers.TrainerCallback):
    """One epoch can take hours, and a job may be killed. It must end as if it had not been."""

    def __init__(self) -> None:
        self.saved_at = time.monotonic()

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        torch.manual_seed(hash((args.seed, state.global_step)))  # for the dropout

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        torch.manual_seed(hash((args.seed, -int(state.epoch or 0))))  # for the order of the rows

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if time.monotonic() - self.saved_at >= SECONDS_BETWEEN_SAVES:
            control.should_save = True
            self.saved_at = time.monotonic()


class Encoder:
    """A pretrained encoder with a new head. With a `lora_rank`, only an adapter is trained."""

    def __init__(self, recipe: Recipe, labels: Sequence[str]) -> None:
        self.recipe = recipe
        self.labels = list(labels)
        self.tokenizer = load_tokenizer(recipe.base)
        self.collate = transformers.DataCollatorWithPadding(self.tokenizer)
        self.model = load_model(
            "AutoModelForSequenceClassification",
            recipe.base,
            new_head=True,
            ignore_mismatched_sizes=True,
            id2label=dict(enumerate(labels)),
            label2id={label: number for number, label in enumerate(labels)},
        )
        if rank := recipe.lora_rank:
            # An adapter is too small to overfit in a few epochs, and dropout is slow on a CPU.
            for part in self.model.modules():
                if isinstance(part, nn.Dropout):
                    part.p = 0.0
            config = peft.LoraConfig(
                task_type="SEQ_CLS", r=rank, lora_alpha=rank, target_modules="all-linear"
            )
            self.model = peft.get_peft_model(self.model, config)

    def encode(self, rows: pd.DataFrame) -> list[Json]:
        limit = self.recipe.max_tokens
        encoded = self.tokenizer(victim_inputs(rows), truncation=True, max_length=limit)
        table = pd.DataFrame({**encoded, "labels": list(map(self.labels.index, rows.label))})
        return [dict(line) for line in table.to_dict("records")]  # type: ignore[arg-type]

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        if self.recipe.lora_rank:
            self.model.config.save_pretrained(folder)  # for the names of the classes
            (folder / "README.md").unlink()  # peft's empty model card
        else:
            self.tokenizer.model_max_length = TOKENS_READ
            self.tokenizer.save_pretrained(folder)


class FromScratch(nn.Module):
    """The TextCNN, which reads the texts themselves, in the form that `Trainer` takes."""

    def __init__(self, rows: pd.DataFrame, labels: Sequence[str]) -> None:
        super().__init__()
        self.textcnn = TextCNN.for_texts([*rows.text, *rows.text_pair], labels)
        self.save = self.textcnn.save

    @property
    def model(self) -> nn.Module:
        return self

    def encode(self, rows: pd.DataFrame) -> list[Json]:
        # The trainer groups rows by the length of their input_ids.
        both = zip(victim_inputs(rows), map(self.textcnn.labels.index, rows.label), strict=True)
        return [{"input_ids": text, "labels": label} for text, label in both]

    def collate(self, lines: list[Json]) -> Json:
        labels = torch.tensor([line["labels"] for line in lines])
        return {"input_ids": [line["input_ids"] for line in lines], "labels": labels}

    def forward(self, input_ids: list[VictimInput], labels: Tensor) -> Json:
        logits = self.textcnn(input_ids)  # (texts, classes)
        return {"loss": nn.functional.cross_entropy(logits, labels), "logits": logits}


Learner = Encoder | FromScratch


def train(
    recipe: Recipe,
    rows: pd.DataFrame,
    validation: pd.DataFrame,
    labels: Sequence[str],
    root: Path,
    device: str = "auto",
    precision: str = "fp32",
    changed_copy: FineTune | None = None,
) -> Path:
    """The folder, under `root`, of a victim that is trained on these rows, now or before."""
    place = best_device(device)
    precision = best_precision(place, precision)
    recipe = replace(recipe, bf16=precision == "bf16")
    columns = ["label", "text", "text_pair"]
    identity = {
        "recipe": recipe.stored(),
        "labels": list(labels),
        "data": digest([part[columns].to_numpy().tolist() for part in (rows, validation)]),
        **({"code": code_digest(changed_copy)} if changed_copy else {}),
    }
    folder = root / digest(identity)
    unfinished = folder / "unfinished"
    root.mkdir(parents=True, exist_ok=True)
    # Jobs that need one victim take turns, and only the first trains it.
    with FileLock(folder.with_suffix(".turn")), without_cudnn_attention():
        if (folder / "training.json").exists():
            return folder
        unfinished.mkdir(parents=True, exist_ok=True)
        for checkpoint in unfinished.glob("checkpoint-*"):
            if not (checkpoint / "trainer_state.json").is_file():  # it was killed while saving
                shutil.rmtree(checkpoint)
        machine = {
            "output_dir": str(unfinished),
            "save_total_limit": 2,
            "use_cpu": place.type == "cpu",
            "bf16": recipe.bf16,
            "fp16": precision == "fp16" and place.type == "cuda",
            "dataloader_pin_memory": False,
            "disable_tqdm": True,
        }
        torch.manual_seed(recipe.seed)
        learner = FromScratch(rows, labels) if recipe.is_textcnn else Encoder(recipe, labels)
        log = (changed_copy or fine_tune)(learner, recipe, rows, validation, **machine)
        learner.save(folder)
        # It is written last, so its presence says that the checkpoint is whole.
        log = {"format": CHECKPOINT_FORMAT, **identity, "train_rows": len(rows), **log}
        write_whole(folder / "training.json", json.dumps(log, indent=1))
        shutil.rmtree(unfinished)
    return folder
