"""A scikit-learn classifier as a victim."""

from functools import partial
from typing import Any

import numpy as np
import torch

from clarelib.errors import ClareError
from clarelib.files.hashes import digest, tensors_digest
from clarelib.models.victims.answers import Scale
from clarelib.models.victims.function import FunctionClassifier


class _Estimator(FunctionClassifier):
    can_be_fitted_again = True


def from_estimator(name: str, estimator: Any) -> FunctionClassifier:
    """A fitted scikit-learn classifier. A success is one for its own `predict`."""
    if not hasattr(estimator, "classes_"):
        raise ClareError(
            f"{name} is not fitted, or is no classifier; give a fitted pipeline that begins with "
            "texts"
        )
    make = partial(
        _Estimator,
        name,
        outputs=np.asarray(estimator.classes_).tolist(),
        fingerprint=_fingerprint(estimator),
    )
    predict = getattr(estimator, "predict", None)
    if hasattr(estimator, "predict_proba"):
        return make(estimator.predict_proba, scale=Scale.PROBABILITIES, decide=predict)
    if hasattr(estimator, "decision_function"):
        return make(estimator.decision_function, scale=Scale.LOGITS, decide=predict)
    return make(estimator.predict)


def _fingerprint(estimator: Any) -> str:
    """A pickle's bytes differ between processes, so the fitted arrays stand for the model."""
    last_step = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
    arrays = [
        torch.tensor(value.copy())
        for value in vars(last_step).values()
        if isinstance(value, np.ndarray) and value.dtype.kind == "f"
    ]
    return digest([type(last_step).__name__, tensors_digest(arrays)])
