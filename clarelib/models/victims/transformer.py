"""A transformers classifier as a victim: searched in the run's precision, confirmed in its own."""

import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import torch
from torch import Tensor, nn
from transformers import BatchEncoding, Pipeline, PreTrainedModel, PreTrainedTokenizerBase

from clarelib.errors import ClareError, one_line
from clarelib.files.hashes import tensors_digest
from clarelib.models import packed
from clarelib.models.loading import load_model, load_tokenizer, token_limit
from clarelib.models.runner import Batch, Forward, Runner, Tokens
from clarelib.models.tokenizing import Tokenizer
from clarelib.models.victims.adapters import is_adapter, load_adapter
from clarelib.models.victims.answers import Classes, Scale
from clarelib.models.victims.classifier import (
    EXACT,
    ROUNDED,
    SAME,
    AnswerPath,
    Classifier,
    DraftQuestion,
    Paths,
)
from clarelib.models.victims.drafts import Drafter
from clarelib.models.victims.inspecting import check_classifier, output_names, special_strings
from clarelib.requests import Answers, Probabilities, VictimInput, texts_of


class TransformerClassifier(Classifier):
    def __init__(
        self,
        name: str,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        runner: Runner,
        role: str = "victim",
        pipeline: Pipeline | None = None,
        fingerprint: str = "",
    ) -> None:
        """A `pipeline` around the model has the last word on its answers."""
        check_classifier(name, model, tokenizer)
        self.name = name
        self.model = model.eval().to(runner.device)
        self.tokenizer = tokenizer
        self.runner = runner
        self.role = role
        self.pipeline = pipeline
        if pipeline:
            pipeline.model = self.model
            pipeline.device = runner.device
        self._given_fingerprint = fingerprint

        config = model.config
        self.outputs = output_names(name, config)
        is_multi_label = config.problem_type == "multi_label_classification"
        self.is_multi_label = is_multi_label and config.num_labels > 1
        self.unknown_word = tokenizer.unk_token or ""
        self.reserved = special_strings(tokenizer)
        self.limit = token_limit(model, tokenizer)
        self.tokenize = Tokenizer(tokenizer, self.limit)
        self.tokenize_whole = Tokenizer(tokenizer)
        has_stock_head = type(model).__name__.endswith("ForSequenceClassification")
        self.is_stock = has_stock_head and packed.fits(model, runner)
        self.own_tolerance = EXACT if model.dtype == torch.float32 else SAME

    @classmethod
    def load(cls, name: str, runner: Runner, role: str = "victim") -> "TransformerClassifier":
        if is_adapter(name):
            model, fingerprint, tokenizer_name = load_adapter(name)
        else:
            model = load_model("AutoModelForSequenceClassification", name, dtype="auto")
            fingerprint, tokenizer_name = "", name
        # A victim reads a [SEP] in a text as it would for its owner. To our judges it is text.
        tokenizer = load_tokenizer(tokenizer_name, plain_text=role != "victim")
        return cls(name, model, tokenizer, runner, role, fingerprint=fingerprint)

    @cached_property
    def fingerprint(self) -> str:  # type: ignore[override]
        return self._given_fingerprint or tensors_digest(self.model.state_dict().values())

    def too_long(self, text: VictimInput) -> str | None:
        [tokens] = self.tokenize_whole([text])
        if len(tokens.ids) <= self.limit:
            return None
        return f"{len(tokens.ids)} tokens, and the victim reads only {self.limit}"

    def paths(self, classes: Classes | None, texts: Sequence[VictimInput]) -> Paths:
        assert classes, "a model's config always names its outputs"
        alone = AnswerPath("one text at a time", partial(self._alone, classes), self.own_tolerance)
        exact = [] if self.pipeline else self.exact_paths(classes)
        return Paths(classes, alone, exact, self._rounded_paths(classes))

    def exact_paths(self, classes: Classes) -> list[AnswerPath]:
        unpadded = partial(self._unpadded, classes, False)
        paths = [AnswerPath("batches of one length", unpadded, self.own_tolerance)]
        # DeBERTa has no fast path, but is known to take padding. Our judges are of its kind.
        is_deberta = self.model.config.model_type == "deberta-v2"
        if self.is_stock or (is_deberta and self.runner.fast_paths):
            padded = partial(self._run, classes, self._padded_logits)
            paths.insert(0, AnswerPath("padded batches", padded, self.own_tolerance))
        return paths

    def _rounded_paths(self, classes: Classes) -> list[AnswerPath]:
        precision = self.runner.precision
        tolerance = self.own_tolerance if precision == "fp32" else ROUNDED
        unpadded = partial(self._unpadded, classes, True)
        paths = [AnswerPath(f"batches of one length in {precision}", unpadded, tolerance)]
        if self.is_stock:
            encoder = packed.PackedEncoder(self.model, self.runner)
            head = _first_token_head(self.model)
            drafter = Drafter(self.model, encoder, lambda state: classes.logits(head(state)))
            ask = partial(self._run, classes, lambda batch: head(encoder(batch)))
            draft = partial(self._draft, drafter)
            paths.insert(0, AnswerPath(f"the fast path in {precision}", ask, tolerance, draft))
        return paths

    @torch.inference_mode()
    def _alone(self, classes: Classes, texts: Sequence[VictimInput]) -> list[Probabilities]:
        ask = self._pipelines_scores if self.pipeline else self._own_logits
        try:
            outputs = torch.stack([ask(text) for text in texts])  # (texts, outputs)
        except Exception as error:
            raise ClareError(
                f"{self.name} cannot classify a text by itself ({one_line(error)})"
            ) from error
        return classes.read(outputs, Scale.PROBABILITIES if self.pipeline else Scale.LOGITS)

    def _own_logits(self, text: VictimInput) -> Tensor:
        inputs = self._encode(text).to(self.runner.device)
        logits: Tensor = self.model(**inputs).logits
        return logits[0].float().cpu()

    def _pipelines_scores(self, text: VictimInput) -> Tensor:
        assert self.pipeline
        given = text if isinstance(text, str) else {"text": text[0], "text_pair": text[1]}
        [found] = self.pipeline([given], top_k=None, truncation=True, max_length=self.limit)
        # A pipeline gives its scores by name, the best first. Outputs of one name share one score.
        score_of: Counter[str] = Counter()
        for score in found:
            score_of[score["label"]] += score["score"]
        names = [name for _, name in sorted(self.model.config.id2label.items())]
        return torch.tensor([score_of.pop(name, 0.0) for name in names], dtype=torch.float64)

    def _encode(self, text: VictimInput) -> BatchEncoding:
        parts = texts_of(text)
        return self.tokenizer(*parts, truncation=True, max_length=self.limit, return_tensors="pt")

    def _run(
        self, classes: Classes, forward: Forward, texts: Sequence[VictimInput]
    ) -> Answers[Probabilities]:
        logits = self.runner.run(self.role, forward, self.tokenize(texts))  # (texts, outputs)
        wait = self.runner.fetch(self.role, logits.float())
        return lambda: classes.read(wait(), Scale.LOGITS)

    def _padded_logits(self, batch: Batch) -> Tensor:
        logits: Tensor = self.model(**batch.for_transformers(self.tokenizer)).logits
        return logits

    def _unpadded(
        self, classes: Classes, reduced: bool, texts: Sequence[VictimInput]
    ) -> Answers[Probabilities]:
        """The path for any model. Nothing is padded, so nothing rests on how it takes padding."""
        text_of = dict(zip(self.tokenize(texts), texts, strict=True))

        def forward(batch: Batch) -> Tensor:
            logits_of: dict[Tokens, Tensor] = {}
            for rows in self._alike(batch.rows):
                encoded = [self._encode(text_of[row]) for row in rows]
                inputs = {
                    key: torch.cat([one[key] for one in encoded]).to(self.runner.device)
                    for key in encoded[0]
                }
                with self.runner.autocast(reduced):
                    logits_of.update(zip(rows, self.model(**inputs).logits, strict=True))
            return torch.stack([logits_of[row] for row in batch.rows])

        return self._run(classes, forward, texts)

    def _alike(self, rows: Sequence[Tokens]) -> list[list[Tokens]]:
        """Groups that any model takes in one call: of one length, with the same special tokens."""
        # Some models refuse every batch if they know no padding token.
        if getattr(self.model.config.get_text_config(), "pad_token_id", None) is None:
            return [[row] for row in rows]
        special = set(map(chr, self.tokenizer.all_special_ids))
        groups = defaultdict(list)
        for row in rows:
            special_tokens = "".join(token for token in row.ids if token in special)
            groups[len(row.ids), special_tokens].append(row)
        return list(groups.values())

    def _draft(
        self, drafter: Drafter, questions: Sequence[DraftQuestion]
    ) -> Answers[Sequence[float]]:
        waits = []
        for text, watched, edited in questions:
            [tokens] = self.tokenize([text])
            drafts = drafter.drafts(tokens, watched, self.tokenize_whole(edited))
            waits.append(self.runner.fetch_list("drafts", drafts))
        return lambda: [wait() for wait in waits]


def _first_token_head(model: PreTrainedModel) -> Callable[[Tensor], Tensor]:
    """From the first token's last state, (texts, width), to (texts, outputs). It stays in fp32."""

    def part(name: str) -> nn.Module:
        return copy.deepcopy(model.get_submodule(name)).float()

    if model.config.model_type == "distilbert":
        return nn.Sequential(part("pre_classifier"), nn.ReLU(), part("classifier"))
    # These heads pick the first token themselves, so each text is given as one token.
    as_one_token = nn.Unflatten(1, (1, -1))
    if model.config.model_type == "bert":
        return nn.Sequential(as_one_token, part("bert.pooler"), part("classifier"))
    return nn.Sequential(as_one_token, part("classifier"))
