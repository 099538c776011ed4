"""An instruction-tuned model, asked the task's own question with the classes as its options."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from clarelib.models.hardware import DTYPES
from clarelib.models.linear import multiply_in
from clarelib.models.loading import load_model, load_tokenizer
from clarelib.models.runner import Batch, Runner
from clarelib.models.tokenizing import Tokenizer
from clarelib.requests import Probabilities, VictimInput
from clarelib.text import detokenise

ROLE = "task judge"
# Such a model does better with yes and no than with a task's own terms.
_ENTAILMENT = {"entailment": "yes", "neutral": "it is not possible to tell", "contradiction": "no"}
_ENTAILS = "Does the first entail the second?"

Task = tuple[tuple[str, ...], str | None]  # the names of the classes, and perhaps a question


class TaskJudge:
    def __init__(self, name: str, runner: Runner) -> None:
        self.name = name
        self.runner = runner
        self.tokenizer = load_tokenizer(name, plain_text=True)
        self.tokenize = Tokenizer(self.tokenizer)
        self.model = load_model("AutoModelForSeq2SeqLM", name).to(runner.device)
        # T5 overflows in fp16, so there it stays in fp32.
        if runner.fast_paths and runner.precision != "fp16":
            multiply_in(self.model, DTYPES[runner.precision])

    def opinions(
        self, questions: Sequence[tuple[VictimInput, tuple[str, ...], str | None]]
    ) -> list[Probabilities]:
        """For each (text, class names, question): the probability of each class."""
        texts_of: dict[Task, list[VictimInput]] = defaultdict(list)
        for text, classes, question in questions:
            texts_of[classes, question].append(text)

        found = {}
        for (classes, question), texts in texts_of.items():
            usual_question, options = _task(classes, is_pair=not isinstance(texts[0], str))
            prompts = [_prompt(text, question or usual_question, options) for text in texts]
            forward = partial(self._probabilities, options)
            scores = self.runner.run(ROLE, forward, self.tokenize(prompts), weight=2)
            for text, row in zip(texts, self.runner.fetch_list(ROLE, scores)(), strict=True):
                found[text, classes, question] = row
        return [found[asked] for asked in questions]

    def _probabilities(self, options: Sequence[str], batch: Batch) -> Tensor:
        """An option's probability is that of its tokens, as far as they tell it from the others."""
        inputs = batch.for_transformers(self.tokenizer)
        encoded = self.model.get_encoder()(**inputs)
        next_token: dict[tuple[int, ...], Tensor] = {}  # by what has been written so far

        def log_probabilities_after(written: tuple[int, ...]) -> Tensor:
            if written not in next_token:
                start = self.model.config.decoder_start_token_id
                output = self.model(
                    attention_mask=inputs["attention_mask"],
                    decoder_input_ids=self.runner.send([[start, *written]] * batch.size),
                    encoder_outputs=encoded,
                    use_cache=False,
                )
                next_token[written] = output.logits[:, -1].float().log_softmax(dim=1)
            return next_token[written]  # (texts, vocabulary)

        spelt = [tuple(ids) for ids in self.tokenizer(list(options)).input_ids]
        totals = torch.zeros(batch.size, len(options), device=self.runner.device)
        for number, ids in enumerate(spelt):
            for step, token in enumerate(ids):
                if sum(other[:step] == ids[:step] for other in spelt) == 1:
                    break
                totals[:, number] += log_probabilities_after(ids[:step])[:, token]
        return totals.softmax(dim=1)  # (texts, options)


def _task(classes: Sequence[str], is_pair: bool) -> tuple[str, list[str]]:
    """A question that suits these classes, and the answer that stands for each."""
    names = [name.replace("_", " ").lower() for name in classes]
    if set(names) == set(_ENTAILMENT):
        return _ENTAILS, [_ENTAILMENT[name] for name in names]
    affirmed = [name for name in names if f"not {name}" in names]
    if len(names) != 2 or not affirmed:
        return "Which label best describes this text?", names
    answers = ["yes" if name in affirmed else "no" for name in names]
    if affirmed == ["entailment"]:
        return _ENTAILS, answers
    return "Do the two say the same thing?" if is_pair else f"Is this {affirmed[0]}?", answers


def _prompt(text: VictimInput, question: str, options: Sequence[str]) -> str:
    if isinstance(text, str):
        lines = [detokenise(text)]
    else:
        lines = [f"Sentence 1: {detokenise(text[0])}", f"Sentence 2: {detokenise(text[1])}"]
    lines += [question, "OPTIONS:"]
    lines += [f"- {option}" for option in options]
    return "\n".join(lines)
