"""Loading from the hub or a folder: safetensors only, no remote code, and one clear error when it cannot be done."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch
import transformers

from clarelib.errors import ClareError, one_line

# Load reports and progress bars differ between a cold cache and a warm one, and would end up in notebook outputs.
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def _check_folder(name: str) -> None:
    if Path(name).is_dir() and not (Path(name) / "config.json").is_file():
        raise ClareError(f"{name} is not a model folder: it has no config.json")
    if name.startswith((".", "/", "~")) and not Path(name).is_dir():
        raise ClareError(f"there is no model folder at {name}")


def load_tokenizer(name: str) -> Any:
    _check_folder(name)
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception as error:
        raise ClareError(f"cannot load the tokenizer of {name} ({one_line(error)})") from error
    # With its files missing, a tokenizer loads all the same and reads every word as unknown.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ClareError(f"{name} has no tokenizer files: the download or the copy is incomplete")
    return tokenizer


def load_model(
    auto_class: str,
    name: str,
    *,
    new_head: bool = False,
    supplied: Collection[str] = (),
    dtype: Any = torch.float32,
    **config: Any,
) -> Any:
    """The checkpoint may lack only the weights that will be `supplied` later or, for a `new_head`, any."""
    _check_folder(name)
    try:
        model, report = getattr(transformers, auto_class).from_pretrained(
            name, trust_remote_code=False, use_safetensors=True, dtype=dtype, output_loading_info=True, **config
        )
    except Exception as error:
        raise ClareError(
            f"cannot load {name} ({one_line(error)}); a name or folder must hold whole safetensors weights and need "
            "no code of its own"
        ) from error
    missing = sorted(set(report["missing_keys"]) - set(supplied))
    if missing and not new_head:
        raise ClareError(f"{name} has an untrained head: its checkpoint lacks {', '.join(missing[:4])}")
    return model.eval()
