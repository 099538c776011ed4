"""A classifier stored as a LoRA adapter: a few megabytes, and the name of the model they change."""

import json
from pathlib import Path

from safetensors.torch import load_file
from transformers import PreTrainedModel

from clarelib.errors import ClareError, one_line
from clarelib.files.hashes import digest, tensors_digest
from clarelib.models.loading import load_model
from clarelib.results import Json


def is_adapter(name: str) -> bool:
    return (Path(name) / "adapter_config.json").is_file()


def load_adapter(name: str) -> tuple[PreTrainedModel, str, str]:
    """The merged model, its fingerprint, and the name that its tokenizer is loaded by."""
    try:
        return _load(Path(name))
    except ClareError:
        raise
    except Exception as error:
        raise ClareError(
            f"cannot load the LoRA adapter {name} ({one_line(error)}); it needs safetensors "
            "weights and, for over two classes, the model's config.json beside them"
        ) from error


def _load(folder: Path) -> tuple[PreTrainedModel, str, str]:
    import peft

    adapter = json.loads((folder / "adapter_config.json").read_bytes())
    base = adapter["base_model_name_or_path"]
    weights = load_file(folder / "adapter_model.safetensors")
    model = load_model(
        "AutoModelForSequenceClassification",
        base,
        supplied={key.removeprefix("base_model.model.") for key in weights},
        **_head_settings(folder),
    )
    # Merging rounds differently on each machine, so the fingerprint is that of the parts.
    parts = [*model.base_model.state_dict().values(), *(weights[key] for key in sorted(weights))]
    fingerprint = digest([tensors_digest(parts), adapter["lora_alpha"]])
    merged = peft.PeftModel.from_pretrained(model, str(folder)).merge_and_unload()
    has_tokenizer = (folder / "tokenizer_config.json").is_file()
    return merged, fingerprint, str(folder) if has_tokenizer else base


def _head_settings(folder: Path) -> Json:
    """The adapter's own classes, which may be more or fewer than its base model has."""
    path = folder / "config.json"
    config = json.loads(path.read_bytes()) if path.is_file() else {}
    names = {int(number): label for number, label in config.get("id2label", {}).items()}
    return {"id2label": names, "ignore_mismatched_sizes": True} if names else {}
