"""Whatever a user calls a classifier, as a victim."""

import copy
import importlib
import re
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from clarelib.errors import ClareError, one_line
from clarelib.files.digest import tensors_digest
from clarelib.files.rows import match_labels
from clarelib.models.runner import Runner
from clarelib.models.victims.function import FunctionVictim, from_estimator, retrying
from clarelib.models.victims.textcnn import TextCNN
from clarelib.models.victims.transformer import TransformerVictim
from clarelib.models.victims.victim import Victim
from clarelib.results import Label

PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")


def _import(name: str) -> object:
    module, _, attribute = name.partition(":")
    # A console script, unlike `python`, does not look in the working directory.
    if "" not in sys.path:
        sys.path.append("")
    try:
        return getattr(importlib.import_module(module), attribute)
    except Exception as error:
        raise ClareError(f"cannot import the victim {name} ({one_line(error)})") from error


def _from_name(name: str, runner: Runner) -> Victim:
    if name.endswith(PICKLE_SUFFIXES):
        raise ClareError(f"{name} is a pickle, and loading one runs its code; if you trust it, pass --allow-pickle")
    if not (Path(name) / "textcnn.json").is_file():
        return TransformerVictim.load(name, runner)
    model = TextCNN.load(Path(name)).to(runner.device)
    victim = FunctionVictim(name, model.probabilities, model.labels)
    victim.fingerprint = tensors_digest(model.state_dict().values())
    return victim


def _from_object(victim: Any, name: str | None, runner: Runner) -> Victim:
    pipeline = None
    if hasattr(victim, "model") and hasattr(victim, "task"):
        if victim.task not in ("text-classification", "sentiment-analysis", ""):
            raise ClareError(
                f"the pipeline's task is {victim.task}; to attack it as a classifier, wrap it in a function"
            )
        pipeline, victim = copy.copy(victim), (victim.model, victim.tokenizer)
    if isinstance(victim, tuple) and len(victim) == 2 and hasattr(victim[0], "config"):
        # A copy, so that the caller's model keeps its device and its training mode.
        model, tokenizer = copy.deepcopy(victim[0]), victim[1]
        name = name or model.name_or_path or type(model).__name__
        return TransformerVictim(name, model, tokenizer, runner, pipeline=pipeline)
    if hasattr(victim, "config") and hasattr(victim, "save_pretrained"):
        raise ClareError("a transformers model needs its tokenizer: pass victim=(model, tokenizer)")
    if hasattr(victim, "fit"):
        return from_estimator(name or type(victim).__name__, victim)
    if callable(victim):
        own_name = f"{getattr(victim, '__module__', '')}:{getattr(victim, '__qualname__', type(victim).__name__)}"
        return FunctionVictim(name or own_name, partial(retrying, victim))
    raise ClareError(
        f"cannot use a {type(victim).__name__} as a victim: give a hub name, a folder, a pipeline, (model, tokenizer), "
        "a scikit-learn classifier or a function"
    )


def load_victim(
    victim: object, runner: Runner, class_names: Sequence[Label] | None = None, on_label: Label = None
) -> Victim:
    """With `on_label`, a multi-label victim becomes one of two classes: without that label, and with it."""
    if not isinstance(victim, str | Path):
        loaded = _from_object(victim, None, runner)
    elif re.fullmatch(r"[\w.]+:\w+", str(victim)):
        loaded = _from_object(_import(str(victim)), str(victim), runner)
    else:
        loaded = _from_name(str(victim), runner)
    if class_names is not None:
        names = [name.item() if isinstance(name, np.generic) else name for name in class_names]
        if not 1 < len(set(map(str, names))) == len(names) == (len(loaded.labels) or len(names)):
            raise ClareError(f"class_names must name each class of {loaded.name} once, not {names}")
        loaded.labels = loaded.outputs = names
    if on_label is not None:
        if not loaded.outputs:
            raise ClareError(f"on_label needs class_names, to say what the outputs of {loaded.name} are")
        [loaded.column] = match_labels([on_label], loaded.outputs, ["on_label"])
        loaded.labels = [f"not {loaded.outputs[loaded.column]}", str(loaded.outputs[loaded.column])]
    elif loaded.multi_label:
        raise ClareError(f"{loaded.name} is multi-label; name one of {loaded.labels} with on_label (--on-label)")
    return loaded
