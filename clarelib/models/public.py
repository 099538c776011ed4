"""What an experiment may use to train a victim, or to time one model by itself. It loads torch."""

from clarelib.models.hardware import (
    DTYPES,
    best_device,
    best_precision,
    describe,
    without_cudnn_attention,
)
from clarelib.models.infiller import Infiller
from clarelib.models.language_model import LanguageModel
from clarelib.models.linear import make_linear
from clarelib.models.loading import load_model, load_tokenizer
from clarelib.models.runner import Runner
from clarelib.models.similarity import TransformerEncoder
from clarelib.models.victims.textcnn import TextCNN
from clarelib.models.victims.transformer import TransformerClassifier

__all__ = [
    "DTYPES", "Infiller", "LanguageModel", "Runner", "TextCNN", "TransformerClassifier",
    "TransformerEncoder", "best_device", "best_precision", "describe", "load_model",
    "load_tokenizer", "make_linear", "without_cudnn_attention",
]  # fmt: skip
