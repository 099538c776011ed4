"""A transformers classifier as a victim: searched in the run's precision, confirmed in its own."""

import copy
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor, nn
from transformers import BatchEncoding, Pipeline, PretrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from clarelib.errors import ClareError, one_line
from clarelib.files.digest import tensors_digest
from clarelib.models import packed
from clarelib.models.loading import load_model, load_tokenizer
from clarelib.models.runner import Batch, Runner, Tokens
from clarelib.models.tokenizing import Tokenizer, token_limit
from clarelib.models.victims.adapters import is_adapter, load_adapter
from clarelib.models.victims.drafts import Drafter
from clarelib.models.victims.victim import EXACT, ROUNDED, SAME, Victim, Way
from clarelib.requests import Answers, Probabilities, VictimInput


def _first_token_head(model: PreTrainedModel) -> Callable[[Tensor], Tensor]:
    def part(name: str) -> nn.Module:
        return copy.deepcopy(model.get_submodule(name)).float()

    if model.config.model_type == "distilbert":
        return nn.Sequential(part("pre_classifier"), nn.ReLU(), part("classifier"))
    pooler = [part("bert.pooler")] if model.config.model_type == "bert" else []
    return nn.Sequential(nn.Unflatten(1, (1, -1)), *pooler, part("classifier"))


def _check_head(name: str, model: PreTrainedModel) -> None:
    kind = type(model).__name__
    if not kind.endswith("ForSequenceClassification") and ("For" in kind or not hasattr(model, "classifier")):
        raise ClareError(f"{name} is a {kind}, not a text classifier; to attack it as one, wrap it in a function")
    if model.config.problem_type == "regression":
        raise ClareError(f"{name} does not choose one of two or more classes")
    last = [part for part in model.modules() if isinstance(part, nn.Linear)][-1:]
    # A new head's bias starts at exactly zero, and one step of training moves it.
    if last and last[0].bias is not None and not last[0].bias.any():
        raise ClareError(f"{name} has an untrained head: fine-tune it first")


def _labels(config: PretrainedConfig) -> list[str]:
    names = [config.id2label[number] for number in range(config.num_labels)]
    if len(names) > 1:
        return names
    return ["LABEL_0", "LABEL_1"] if names == ["LABEL_0"] else [f"not {names[0]}", *names]


class TransformerVictim(Victim):
    way_errors = (Exception,)

    def __init__(
        self,
        name: str,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        runner: Runner,
        role: str = "victim",
        pipeline: Pipeline | None = None,
    ) -> None:
        _check_head(name, model)
        if not isinstance(tokenizer, PreTrainedTokenizerBase):
            raise ClareError(f"{name} needs its tokenizer, not a {type(tokenizer).__name__}")
        self.tokenizer, self.runner, self.role, self.pipeline = tokenizer, runner, role, pipeline
        self.model, config = model.to(runner.device).eval(), model.config
        if pipeline:
            pipeline.model, pipeline.device = self.model, runner.device
        self.unknown_word = tokenizer.unk_token or ""
        self.multi_label = config.problem_type == "multi_label_classification" and config.num_labels > 1
        self.limit = token_limit(model, tokenizer)
        self.tokenize, self.tokenize_whole = Tokenizer(tokenizer, self.limit), Tokenizer(tokenizer)
        self.drafter, search, exact = None, list[Way](), list[Way]([self._unpadded])
        if type(model).__name__.endswith("ForSequenceClassification") and packed.fits(model, runner):
            encoder, head = packed.PackedEncoder(model, runner, focus_only=True), _first_token_head(model)
            self.drafter = Drafter(model, encoder, lambda first_token: self._class_logits(head(first_token)))
            search.append(partial(self._run, lambda batch: head(encoder(batch))))
            exact.insert(0, partial(self._run, lambda batch: model(**batch.for_transformers(tokenizer)).logits))
        super().__init__(name, _labels(config), [*search, partial(self._unpadded, reduced=True)], exact)
        self.exact_tolerance = EXACT if model.dtype == torch.float32 else SAME
        self.search_tolerance = self.exact_tolerance if runner.precision == "fp32" else ROUNDED
        if pipeline:
            self.exact_ways, self.confirm = [self.one_by_one], self.one_by_one

    @classmethod
    def load(cls, name: str, runner: Runner, role: str = "victim") -> "TransformerVictim":
        if is_adapter(name):
            model, tokenizer, fingerprint = load_adapter(name)
            victim = cls(name, model, tokenizer, runner, role)
            victim.fingerprint = fingerprint
            return victim
        model = load_model("AutoModelForSequenceClassification", name, dtype="auto")
        return cls(name, model, load_tokenizer(name), runner, role)

    @cached_property
    def fingerprint(self) -> str:  # type: ignore[override]
        return tensors_digest(self.model.state_dict().values())

    def too_long(self, text: VictimInput) -> str | None:
        length = len(self.tokenize_whole([text])[0].ids)
        return f"{length} tokens, and the victim reads only {self.limit}" if length > self.limit else None

    @torch.inference_mode()
    def alone(self, text: VictimInput) -> Probabilities:
        try:
            if self.pipeline:
                given = text if isinstance(text, str) else {"text": text[0], "text_pair": text[1]}
                [found] = self.pipeline([given], top_k=None, truncation=True, max_length=self.limit)
                scores = {score["label"]: score["score"] for score in found}
                row = [scores[name] for _, name in sorted(self.model.config.id2label.items())]
            else:
                logits = self.model(**self._encode(text).to(self.runner.device)).logits[0].float()
                row = (logits.softmax(0) if self.column is None and len(logits) > 1 else logits.sigmoid()).tolist()
        except Exception as error:
            raise ClareError(f"{self.name} cannot classify a text by itself ({one_line(error)})") from error
        return list(self.checked_scores(np.array([[1 - row[0], *row] if len(row) == 1 else row]))[0].tolist())

    @property
    def can_draft(self) -> bool:
        return self.drafter is not None and self.classify is self.search_ways[0]

    def draft(self, questions: Sequence[tuple[VictimInput, int, Sequence[VictimInput]]]) -> Answers[Sequence[float]]:
        assert self.drafter
        drafts = [
            self.drafter.drafts(self.tokenize([text])[0], watched, self.tokenize_whole(edited))
            for text, watched, edited in questions
        ]
        waits = list(map(self.runner.fetch_list, drafts))
        return lambda: [wait() for wait in waits]

    def _class_logits(self, logits: Tensor) -> Tensor:
        """One sigmoid output is the second of two classes: its logit is taken against zero."""
        if self.column is not None and logits.shape[1] > 1:
            logits = logits[:, self.column, None]
        return nn.functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits

    def _encode(self, text: VictimInput) -> BatchEncoding:
        parts = [text] if isinstance(text, str) else text
        return self.tokenizer(*parts, truncation=True, max_length=self.limit, return_tensors="pt")

    def _run(self, logits: Callable[[Batch], Tensor], texts: Sequence[VictimInput]) -> Answers[Probabilities]:
        outputs = self.runner.run(self.role, logits, self.tokenize(texts))
        wait = self.runner.fetch(self._class_logits(outputs.float()).softmax(dim=1))

        def finish() -> list[Probabilities]:
            if not (answers := wait()).isfinite().all():
                raise ClareError(f"{self.name} gave NaN; if it is sound in its own precision, set precision to fp32")
            return answers.tolist()

        return finish

    def _unpadded(self, texts: Sequence[VictimInput], reduced: bool = False) -> Answers[Probabilities]:
        """The general path. Only texts of one shape share a call, so nothing rests on how a model takes padding."""
        text_of: dict[Tokens, VictimInput] = dict(zip(self.tokenize(texts), texts, strict=True))
        # Some models refuse a batch if they know no padding token, or if its texts differ in their end tokens.
        config, special = self.model.config.get_text_config(), set(map(chr, self.tokenizer.all_special_ids))
        can_batch = getattr(config, "pad_token_id", None) is not None

        def logits(batch: Batch) -> Tensor:
            alike, found = defaultdict[object, list[Tokens]](list), dict[Tokens, Tensor]()
            for row in batch.rows:
                alike[(len(row.ids), *filter(special.__contains__, row.ids)) if can_batch else row].append(row)
            for rows in alike.values():
                encoded = [self._encode(text_of[row]) for row in rows]
                inputs = {key: torch.cat([one[key] for one in encoded]).to(self.runner.device) for key in encoded[0]}
                with self.runner.autocast(reduced):
                    found.update(zip(rows, self.model(**inputs).logits, strict=True))
            return torch.stack([found[row] for row in batch.rows])

        return self._run(logits, texts)
