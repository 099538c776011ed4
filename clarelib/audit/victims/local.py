"""A local generative model as a victim, read by the probabilities of the classes' names."""

import copy
from collections.abc import Sequence

import torch
import transformers
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from clarelib.audit.options import as_plain_text, continuation_of, decoder_of, log_likelihoods
from clarelib.audit.victims.prompts import Prompted
from clarelib.errors import ClareError, one_line
from clarelib.files.hashes import digest, tensors_digest
from clarelib.models.hardware import DTYPES
from clarelib.models.loading import load_model, load_tokenizer, token_limit
from clarelib.models.runner import Batch, Runner, Tokens, spell
from clarelib.models.victims.answers import Classes, Scale
from clarelib.models.victims.classifier import ROUNDED, AnswerPath, Paths
from clarelib.models.victims.function import FunctionClassifier
from clarelib.requests import Probabilities, VictimInput

ROOM_FOR_ANSWER = 8  # tokens
_PLACEHOLDER = "PROMPT_GOES_HERE"


def _load(model: object) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    if isinstance(model, tuple):
        return copy.deepcopy(model)  # so that the caller's keeps its device and its training mode
    name = str(model)
    tokenizer = load_tokenizer(name)
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    except Exception as error:
        raise ClareError(f"cannot load {name} ({one_line(error)})") from error
    kind = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
    return load_model(kind, name), tokenizer


class LocalModel(FunctionClassifier):
    is_opaque = False

    def __init__(self, prompted: Prompted, runner: Runner) -> None:
        model, self.tokenizer = _load(prompted.model)
        weights = tensors_digest(model.state_dict().values())
        super().__init__(
            model.name_or_path or type(model).__name__,
            self._logits,
            prompted.classes,
            Scale.LOGITS,
            fingerprint=digest([weights, prompted.prompt, list(prompted.classes)]),
        )
        self.prompted = prompted
        self.runner = runner
        self.model = model.eval().to(runner.device)
        self.limit = token_limit(model, self.tokenizer) - ROOM_FOR_ANSWER
        self.opening, self.closing = self._frame()
        self.spellings_of = [self._spellings(name) for name in prompted.classes]

    def _ids(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False).input_ids)

    def _frame(self) -> tuple[list[int], list[int]]:
        """The tokens that go before and after a prompt."""
        if self.tokenizer.chat_template:
            chat = self.tokenizer.apply_chat_template(
                [{"role": "user", "content": _PLACEHOLDER}],
                tokenize=False,
                add_generation_prompt=True,
                enable_thinking=False,  # so that the answer comes first
            )
            before, _, after = chat.partition(_PLACEHOLDER)
            return self._ids(before), self._ids(after)
        framed = self.tokenizer("a").input_ids
        bare = self._ids("a")
        start = framed.index(bare[0])
        return framed[:start], framed[start + len(bare) :]

    def _spellings(self, name: str) -> list[tuple[int, ...]]:
        """An answer may be in any letter case, and may begin with a space."""
        cased = [name.lower(), name.capitalize(), name.upper(), name]
        spellings = [self._ids(space + word) for word in cased for space in ("", " ")]
        spellings = [ids for ids in spellings if self.tokenizer.unk_token_id not in ids]
        if not spellings:
            raise ClareError(f"{self.name} cannot spell the class {name!r}; name it otherwise")
        # The end tells "sport" from "sport news".
        return list(dict.fromkeys((*ids, self.tokenizer.eos_token_id) for ids in spellings))

    def _prompt_ids(self, text: VictimInput) -> list[int]:
        prompt = as_plain_text(self.prompted.filled(text), self.tokenizer)
        return self.opening + self._ids(prompt) + self.closing

    def too_long(self, text: VictimInput) -> str | None:
        count = len(self._prompt_ids(text))
        if count > self.limit:
            return f"{count:,} tokens with the prompt, and the victim reads {self.limit:,}"
        return None

    def paths(self, classes: Classes | None, texts: Sequence[VictimInput]) -> Paths:
        """It is searched in the run's precision, and confirms in its own."""
        paths = super().paths(classes, texts)
        precision = self.runner.precision
        if DTYPES[precision] == torch.float32:
            return paths

        def ask(texts: Sequence[VictimInput]) -> list[Probabilities]:
            with self.runner.autocast():
                logits = self._logits(texts)
            return paths.classes.read(logits, Scale.LOGITS)

        return paths._replace(rounded=[AnswerPath(f"batches in {precision}", ask, ROUNDED)])

    def _logits(self, texts: Sequence[VictimInput]) -> Tensor:
        """(texts, classes)"""
        rows = [Tokens(spell(self._prompt_ids(text))) for text in texts]
        # The model gives logits for its whole vocabulary, which take much memory.
        return self.runner.run("victim", self._logits_of_batch, rows, weight=2).cpu()

    def _logits_of_batch(self, batch: Batch) -> Tensor:
        has_decoder = self.model.config.is_encoder_decoder
        # Any other model writes on from the last token, so no padding may follow that.
        pad = batch.pad if has_decoder else batch.pad_in_front
        inputs = {"input_ids": pad(batch.ids), "attention_mask": pad(torch.ones_like(batch.ids))}
        next_token = (decoder_of if has_decoder else continuation_of)(self.model, inputs)

        every_spelling = [ids for spellings in self.spellings_of for ids in spellings]
        scores = log_likelihoods(next_token, every_spelling)  # (texts, spellings)
        by_class = scores.split([len(spellings) for spellings in self.spellings_of], dim=1)
        return torch.stack([own.logsumexp(dim=1) for own in by_class], dim=1)
