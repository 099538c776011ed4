"""Whatever a user calls a classifier, as a `Classifier`.

What needs transformers is imported late, since that takes seconds and a function needs none of it.
"""

import copy
import importlib
import logging
import sys
from functools import partial
from pathlib import Path
from typing import Any

import tenacity

from clarelib.audit.victims.estimators import from_estimator
from clarelib.audit.victims.prompts import Prompted
from clarelib.audit.victims.served import ServedModel
from clarelib.errors import ClareError, one_line
from clarelib.files.values import is_import_name
from clarelib.models.runner import Runner
from clarelib.models.victims.classifier import Classifier
from clarelib.models.victims.function import FunctionClassifier
from clarelib.models.victims.loading import load_by_name

PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")
TEXT_CLASSIFICATION = ("text-classification", "sentiment-analysis", "")

# A service may be busy or down for a while. These are mistakes in its code, which will not pass.
_MISTAKES = (TypeError, AttributeError, NameError, ImportError, AssertionError)

retrying = tenacity.Retrying(
    retry=tenacity.retry_if_exception_type() & tenacity.retry_if_not_exception_type(_MISTAKES),
    stop=tenacity.stop_after_attempt(8),
    wait=tenacity.wait_exponential(0.5),
    before_sleep=tenacity.before_sleep_log(logging.getLogger("clarelib"), logging.WARNING),
    reraise=True,
)


def load_classifier(victim: object, runner: Runner) -> Classifier:
    if not isinstance(victim, str | Path):
        return _from_object(victim, None, runner)
    name = str(victim)
    if is_import_name(name):
        return _from_object(_import(name), name, runner)
    if name.endswith(PICKLE_SUFFIXES):
        raise ClareError(
            f"{name} is a pickle, and loading one runs its code; if you trust it, pass "
            "--allow-pickle"
        )
    return load_by_name(name, runner)


def _import(name: str) -> object:
    module, _, attribute = name.partition(":")
    # A console script, unlike `python`, does not look in the working directory.
    if "" not in sys.path:
        sys.path.append("")
    try:
        return getattr(importlib.import_module(module), attribute)
    except Exception as error:
        raise ClareError(f"cannot import the victim {name} ({one_line(error)})") from error


def _comes_from(library: str, victim: object) -> bool:
    """Whether it is one of that library's objects, which is told without importing the library."""
    return any(kind.__module__.startswith(f"{library}.") for kind in type(victim).__mro__)


def _from_object(victim: Any, name: str | None, runner: Runner) -> Classifier:
    kind = type(victim).__name__
    if isinstance(victim, Prompted):
        if victim.is_served:
            return ServedModel(victim)
        from clarelib.audit.victims.local import LocalModel

        return LocalModel(victim, runner)

    if isinstance(victim, tuple) and len(victim) == 2 and hasattr(victim[0], "config"):
        model, tokenizer = victim
        return _from_transformer(name, model, tokenizer, runner)
    if _comes_from("transformers.pipelines", victim):
        if victim.task not in TEXT_CLASSIFICATION:
            raise ClareError(
                f"the pipeline's task is {victim.task}; to attack it as a classifier, wrap it in a "
                "function"
            )
        return _from_transformer(name, victim.model, victim.tokenizer, runner, copy.copy(victim))
    if _comes_from("sentence_transformers.cross_encoder", victim):
        from clarelib.models.victims.inspecting import output_names

        predict = partial(victim.predict, show_progress_bar=False)
        return FunctionClassifier(name or kind, predict, output_names(kind, victim.model.config))
    if _comes_from("sklearn", victim) or hasattr(victim, "classes_"):
        return from_estimator(name or kind, victim)
    if hasattr(victim, "predict_proba"):
        labels = getattr(victim, "labels", None) or ()  # as SetFit names them
        return FunctionClassifier(name or kind, partial(retrying, victim.predict_proba), labels)
    if hasattr(victim, "config") and hasattr(victim, "save_pretrained"):
        raise ClareError("a transformers model needs its tokenizer: pass victim=(model, tokenizer)")
    if callable(victim):
        own_name = f"{getattr(victim, '__module__', '')}:{getattr(victim, '__qualname__', kind)}"
        return FunctionClassifier(name or own_name, partial(retrying, victim))
    raise ClareError(
        f"cannot use a {kind} as a victim: give a hub name, a folder, a pipeline, (model, "
        "tokenizer), a scikit-learn classifier or a function"
    )


def _from_transformer(
    name: str | None, model: Any, tokenizer: Any, runner: Runner, pipeline: Any = None
) -> Classifier:
    from clarelib.models.victims.inspecting import is_quantised
    from clarelib.models.victims.transformer import TransformerClassifier

    name = name or model.name_or_path or type(model).__name__
    if is_quantised(model):
        runner = Runner("cpu", "fp32")
    # A copy, so that the caller's model keeps its device and its training mode.
    return TransformerClassifier(name, copy.deepcopy(model), tokenizer, runner, pipeline=pipeline)
