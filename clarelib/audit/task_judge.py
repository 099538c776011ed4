"""An instruction-tuned model, asked the task's own question with the classes as its options."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from torch import Tensor

from clarelib.audit.options import as_plain_text, decoder_of, log_likelihoods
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
        self.tokenizer = load_tokenizer(name)
        self.tokenize = Tokenizer(self.tokenizer)
        self.model = load_model("AutoModelForSeq2SeqLM", name).to(runner.device)
        # T5's largest numbers overflow in fp16, and swamp the rest in int8.
        if runner.fast_paths:
            multiply_in(self.model, "bf16" if runner.precision == "bf16" else "fp32")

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
            prompts = [as_plain_text(prompt, self.tokenizer) for prompt in prompts]
            forward = partial(self._probabilities, options)
            scores = self.runner.run(ROLE, forward, self.tokenize(prompts), weight=2)
            for text, row in zip(texts, self.runner.fetch_list(ROLE, scores)(), strict=True):
                found[text, classes, question] = row
        return [found[asked] for asked in questions]

    def _probabilities(self, options: Sequence[str], batch: Batch) -> Tensor:
        next_token = decoder_of(self.model, batch.for_transformers(self.tokenizer))
        spellings = self.tokenizer(list(options)).input_ids
        return log_likelihoods(next_token, spellings).softmax(dim=1)  # (texts, options)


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
