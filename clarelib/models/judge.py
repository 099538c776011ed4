"""Judges of whether an edited text still deserves its label. Neither knows anything of the victim."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import cast

import torch
from torch import Tensor

from clarelib.errors import ClareError
from clarelib.models import INVALID_FROM
from clarelib.models.hardware import DTYPES
from clarelib.models.linear import multiply_in
from clarelib.models.loading import load_model, load_tokenizer
from clarelib.models.runner import Batch, Runner
from clarelib.models.tokenizing import Tokenizer
from clarelib.models.victims.transformer import TransformerVictim
from clarelib.requests import Change, Probabilities, VictimInput, waited
from clarelib.results import Result
from clarelib.text import Text, detokenise

_ENTAILMENT = {"entailment": "yes", "neutral": "it is not possible to tell", "contradiction": "no"}


class Judge:
    """An entailment model, asked whether the edits contradict the original."""

    def __init__(self, name: str, runner: Runner) -> None:
        self.name, self.model = name, TransformerVictim.load(name, runner, role="judge")
        labels = [str(label).lower() for label in self.model.labels]
        if "contradiction" not in labels:
            raise ClareError(f"{name} cannot be a judge: it has no label named contradiction")
        self.label, self.fingerprint = labels.index("contradiction"), self.model.fingerprint
        if runner.fast_paths and self.model.model.dtype == torch.float32:
            multiply_in(self.model.model, torch.float32)

    def doubt(self, changes: Sequence[Change]) -> list[float]:
        """From 0 to 1, that each change alters the true label.

        For a sentence, it is the probability that the new one contradicts the old. A pair's label is a relation, so
        there it is the probability that moves between the judge's classes when the new pair takes the old one's place.
        """
        listed = ([change] if isinstance(change[0], str) else change for change in changes)
        read = cast(list[VictimInput], list(chain.from_iterable(listed)))
        verdicts = dict(zip(read, waited(self.model.confirm(read)) if read else [], strict=True))
        return [
            verdicts[before, str(after)][self.label]
            if isinstance(before, str)
            else sum(abs(old - new) for old, new in zip(verdicts[before], verdicts[after], strict=True)) / 2
            for before, after in changes
        ]

    def doubts(self, successes: Sequence[Result]) -> list[float]:
        """For each success, the doubt of its most doubtful change."""
        changes = [
            Text(one.original).changes(one.edits, one.text_pair if one.attacked == "text" else one.text, one.attacked)
            for one in successes
        ]
        scores = iter(self.doubt([change for own in changes for change in own]))
        return [max(next(scores) for _ in own) for own in changes]

    def valid(self, successes: Sequence[Result]) -> list[bool]:
        return [doubt < INVALID_FROM for doubt in self.doubts(successes)]


class TaskJudge:
    """An instruction-tuned model, asked the task's own question about the whole text, with the classes as options."""

    def __init__(self, name: str, runner: Runner) -> None:
        self.name, self.runner, self.tokenizer = name, runner, load_tokenizer(name)
        self.model = load_model("AutoModelForSeq2SeqLM", name).to(runner.device)
        self.tokenize = Tokenizer(self.tokenizer)
        # T5 overflows in fp16.
        if runner.fast_paths and runner.precision != "fp16":
            multiply_in(self.model, DTYPES[runner.precision])

    def opinions(self, questions: Sequence[tuple[VictimInput, tuple[str, ...], str | None]]) -> list[Probabilities]:
        found: dict[object, Probabilities] = {}
        for classes, question in dict.fromkeys(asked[1:] for asked in questions):
            texts = [text for text, *task in questions if task == [classes, question]]
            usual, options = _task(classes, not isinstance(texts[0], str))
            prompts = self.tokenize([_prompt(text, question or usual, options) for text in texts])
            scores = self.runner.run("task judge", partial(self._scores, options), prompts, weight=2)
            found |= {(text, classes, question): row for text, row in zip(texts, scores.tolist(), strict=True)}
        return [found[asked] for asked in questions]

    def _scores(self, options: Sequence[str], batch: Batch) -> Tensor:
        """Each option's probability: that of its tokens, as far as they are needed to tell it from the others."""
        inputs, spelt = batch.for_transformers(self.tokenizer), self.tokenizer(list(options)).input_ids
        read, totals = self.model.get_encoder()(**inputs), torch.zeros(batch.size, len(options))
        nexts: dict[tuple[int, ...], Tensor] = {}
        for number, ids in enumerate(spelt):
            for step, token in enumerate(ids):
                if sum(other[:step] == ids[:step] for other in spelt) == 1:
                    break
                if (start := (self.model.config.decoder_start_token_id, *ids[:step])) not in nexts:
                    written = torch.tensor([start] * batch.size, device=self.runner.device)
                    output = self.model(None, inputs["attention_mask"], written, encoder_outputs=read, use_cache=False)
                    nexts[start] = output.logits[:, -1].float().log_softmax(dim=1).cpu()
                totals[:, number] += nexts[start][:, token]
        return totals.softmax(dim=1)


def _task(classes: Sequence[str], is_pair: bool) -> tuple[str, list[str]]:
    """A question, and an answer for each class. Such a model does better with yes and no than with a task's terms."""
    names = [name.replace("_", " ").lower() for name in classes]
    entails = "Does the first entail the second?"
    if set(names) == set(_ENTAILMENT):
        return entails, [_ENTAILMENT[name] for name in names]
    if len(names) == 2 and (name := next((name for name in names if f"not {name}" in names), None)):
        question = (
            entails if name == "entailment" else "Do the two say the same thing?" if is_pair else f"Is this {name}?"
        )
        return question, ["yes" if own == name else "no" for own in names]
    return "Which label best describes this text?", names


def _prompt(text: VictimInput, question: str, options: Sequence[str]) -> str:
    shown = (
        detokenise(text) if isinstance(text, str) else "Sentence 1: {}\nSentence 2: {}".format(*map(detokenise, text))
    )
    return f"{shown}\n{question}\nOPTIONS:\n" + "\n".join(f"- {option}" for option in options)
