"""Loading from the hub or a folder: weights only, no remote code, and one clear error."""

import os
from collections.abc import Collection
from pathlib import Path

import huggingface_hub.utils
import torch
import transformers
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from clarelib.errors import ClareError, one_line

# Only a download shows its progress. Reports of loading would end up in every notebook's outputs.
transformers.logging.set_verbosity_error()
_shows_downloads = not huggingface_hub.utils.are_progress_bars_disabled()
transformers.logging.disable_progress_bar()  # which silences downloads too
if _shows_downloads:
    huggingface_hub.utils.enable_progress_bars()
# For a model with only pytorch_model.bin, transformers would ask an outside service to convert it.
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")


def _check_folder(name: str) -> None:
    if Path(name).is_dir() and not (Path(name) / "config.json").is_file():
        raise ClareError(f"{name} is not a model folder: it has no config.json")
    if name.startswith((".", "/", "~")) and not Path(name).is_dir():
        raise ClareError(f"there is no model folder at {name}")


def load_tokenizer(name: str, plain_text: bool = False) -> PreTrainedTokenizerBase:
    """With `plain_text`, a special token that is written in a text is read as its characters."""
    _check_folder(name)
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception as error:
        raise ClareError(f"cannot load the tokenizer of {name} ({one_line(error)})") from error
    # With its files missing, a tokenizer loads all the same and reads every word as unknown.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ClareError(f"{name} has no tokenizer files: the download or the copy is incomplete")
    if plain_text:
        tokenizer.split_special_tokens = True
    return tokenizer


def load_model(
    auto_class: str,
    name: str,
    *,
    new_head: bool = False,
    supplied: Collection[str] = (),
    dtype: torch.dtype | str = torch.float32,
    **config: object,
) -> PreTrainedModel:
    """The checkpoint may lack only the weights `supplied` later or, for a `new_head`, any."""
    _check_folder(name)
    try:
        model, report = getattr(transformers, auto_class).from_pretrained(
            name,
            trust_remote_code=False,
            weights_only=True,
            use_kernels=False,  # or, on a GPU, it would fetch code from the hub and run it
            dtype=dtype,
            output_loading_info=True,
            **config,
        )
    except Exception as error:
        raise ClareError(
            f"cannot load {name} ({one_line(error)}); it must be a text model of the right kind, "
            "with whole weights and no code of its own"
        ) from error
    missing = sorted(set(report["missing_keys"]) - set(supplied))
    if missing and not new_head:
        raise ClareError(
            f"{name} has an untrained head, or is made for another task: it lacks {missing[0]}"
        )
    return model.eval()


def token_limit(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> int:
    """The most tokens that the model reads. A tokenizer that does not know gives a huge number."""
    positions = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 0
    if positions <= 0:  # XLNet says -1 for no limit
        return int(min(tokenizer.model_max_length, 2**20))
    # RoBERTa and its kin start counting positions after the padding token's id.
    padding_id = getattr(getattr(model.base_model, "embeddings", None), "padding_idx", None)
    unused = 0 if padding_id is None else padding_id + 1
    return int(min(tokenizer.model_max_length, positions - unused))
