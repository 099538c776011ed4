"""The study's victims: a hub name, or a folder with a model, an adapter or a TextCNN."""

from collections.abc import Callable
from pathlib import Path

from clarelib.files.hashes import tensors_digest
from clarelib.models.runner import Runner
from clarelib.models.victims.classifier import Classifier
from clarelib.models.victims.function import FunctionClassifier
from clarelib.models.victims.textcnn import TextCNN

# What an engine is given: it makes the classifier there, on the engine's own device.
Loader = Callable[[Runner], Classifier]


def load_by_name(name: str, runner: Runner) -> Classifier:
    if TextCNN.is_in(Path(name)):
        model = TextCNN.load(Path(name)).to(runner.device)
        fingerprint = tensors_digest(model.state_dict().values())
        return FunctionClassifier(name, model.probabilities, model.labels, fingerprint=fingerprint)

    # Only now, since transformers takes seconds to import, and a function needs none of it.
    from clarelib.models.victims.transformer import TransformerClassifier

    return TransformerClassifier.load(name, runner)
