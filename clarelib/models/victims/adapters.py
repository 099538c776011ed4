"""A classifier stored as a peft adapter: a few megabytes, and the name of the encoder that they change."""

import json
from pathlib import Path

from safetensors.torch import load_file
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from clarelib.errors import ClareError, one_line
from clarelib.files.digest import digest, tensors_digest
from clarelib.models.loading import load_model, load_tokenizer
from clarelib.results import Json


def is_adapter(name: str) -> bool:
    return (Path(name) / "adapter_config.json").is_file()


def load_adapter(name: str) -> tuple[PreTrainedModel, PreTrainedTokenizerBase, str]:
    """The merged model, its tokenizer, and a fingerprint of the parts, since merging rounds by machine."""
    import peft

    folder = Path(name)
    try:
        adapter = json.loads((folder / "adapter_config.json").read_bytes())
        base, weights = adapter["base_model_name_or_path"], load_file(folder / "adapter_model.safetensors")
        config = json.loads((folder / "config.json").read_bytes()) if (folder / "config.json").is_file() else {}
        names = {int(number): label for number, label in config.get("id2label", {}).items()}
        options: Json = {"id2label": names, "ignore_mismatched_sizes": True} if names else {}
        supplied = {key.removeprefix("base_model.model.") for key in weights}
        model = load_model("AutoModelForSequenceClassification", base, supplied=supplied, **options)
        parts = [*model.base_model.state_dict().values(), *(weights[key] for key in sorted(weights))]
        fingerprint = digest([tensors_digest(parts), adapter["lora_alpha"]])
        merged = peft.PeftModel.from_pretrained(model, name).merge_and_unload()
    except ClareError:
        raise
    except Exception as error:
        raise ClareError(
            f"cannot load the LoRA adapter {name} ({one_line(error)}); it needs safetensors weights and, for over two "
            "classes, the model's config.json beside them"
        ) from error
    return merged, load_tokenizer(name if (folder / "tokenizer_config.json").is_file() else base), fingerprint
