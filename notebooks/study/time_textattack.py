"""Times TextAttack's CLARE recipe for 08_speed.

It runs in TextAttack's own environment, with JSON in and JSON out. Three parts are stood in for:
USE by the engine's encoder, flair's tagger by TextBlob's, and NLTK's stop words by ours.
"""

import json
import os
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

job = json.load(sys.stdin)
# The marker stops TextAttack from downloading corpora that the stand-ins make needless.
cache = tempfile.TemporaryDirectory()
Path(cache.name, "post_install_check_3").touch()
Path(cache.name, "corpora", "stopwords").mkdir(parents=True)
Path(cache.name, "corpora", "stopwords", "english").write_text("\n".join(job["stop_words"]))
os.environ |= {
    "TA_CACHE_DIR": cache.name,
    "NLTK_DATA": cache.name,
    "MPLBACKEND": "agg",
    "HF_HUB_CACHE": job["hub_cache"],
}

import textattack  # noqa: E402
import torch  # noqa: E402
import transformers  # noqa: E402
from textattack import transformations  # noqa: E402
from textattack.constraints.pre_transformation import RepeatModification, StopwordModification  # noqa: E402
from textattack.constraints.semantics.sentence_encoders import SentenceEncoder  # noqa: E402
from textblob.en import parser  # noqa: E402

TAGS = {
    "NN": "NOUN",
    "VB": "VERB",
    "JJ": "ADJ",
    "RB": "ADV",
    "DT": "DET",
    "PR": "PRON",
    "CD": "NUM",
}


def tag(text, index):
    return TAGS.get(parser.find_tags([text.words[index]])[0][1][:2], "X")


def load(auto_class, name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    class Unpadded(type(tokenizer)):
        def _get_padding_truncation_strategies(self, padding=False, **options):
            return super()._get_padding_truncation_strategies(padding=bool(padding), **options)

    tokenizer.__class__ = Unpadded
    model = auto_class.from_pretrained(name).eval().to(textattack.shared.utils.device)
    # Transformers 5 saves DistilBERT's tokenizer as BERT's, whose token types version 4 refuses.
    if model.config.model_type == "distilbert":
        tokenizer.model_input_names = ["input_ids", "attention_mask"]
    return model, tokenizer


class Encoder(SentenceEncoder):
    model, tokenizer = load(transformers.AutoModel, job["encoder"])

    @torch.no_grad()
    def encode(self, sentences):
        vectors = []
        for start in range(0, len(sentences), 32):
            batch = self.tokenizer(sentences[start : start + 32], padding=True, return_tensors="pt")
            hidden = self.model(**batch.to(self.model.device)).last_hidden_state
            vectors.append((hidden * batch["attention_mask"][..., None]).sum(dim=1))
        return torch.cat(vectors)


class Victim(textattack.models.wrappers.HuggingFaceModelWrapper):
    asked = 0

    def __call__(self, texts):
        answers = super().__call__(texts)
        self.asked += len(texts)
        return answers


textattack.shared.AttackedText.pos_of_word_index = tag
infiller, tokenizer = load(transformers.AutoModelForMaskedLM, job["infiller"])
shared = {"masked_language_model": infiller, "tokenizer": tokenizer, "max_candidates": job["top_k"]}
constraints = [
    RepeatModification(),
    StopwordModification(),
    Encoder(threshold=0.7, metric="cosine", window_size=15, skip_text_shorter_than_window=True),
]
transformation = transformations.CompositeTransformation(
    [
        transformations.WordSwapMaskedLM(method="bae", min_confidence=5e-4, **shared),
        transformations.WordInsertionMaskedLM(min_confidence=0.0, **shared),
        transformations.WordMergeMaskedLM(min_confidence=5e-3, **shared),
    ]
)
OUTCOMES = {
    "SuccessfulAttackResult": "success",
    "FailedAttackResult": "failed",
    "SkippedAttackResult": "skipped",
}


def timed_attack(victim, text, label):
    goal = textattack.goal_functions.UntargetedClassification(victim)
    search = textattack.search_methods.GreedySearch()
    attack = textattack.Attack(goal, constraints, transformation, search)
    victim.asked = 0
    began = time.perf_counter()

    def candidates_of_one_step(*arguments, **options):
        """Stops at the end of a step, where all the time spent has ended in queries."""
        if victim.asked > 1 and time.perf_counter() - began > job["seconds_a_row"]:
            raise TimeoutError
        return attack.get_transformations(*arguments, **options)

    search.get_transformations = candidates_of_one_step
    try:
        status = OUTCOMES[type(attack.attack(text, label)).__name__]
    except TimeoutError:
        status = "stopped"
    return {"status": status, "queries": victim.asked, "seconds": time.perf_counter() - began}


victim = Victim(*load(transformers.AutoModelForSequenceClassification, job["victim"]))
rows = [timed_attack(victim, text, label) for text, label in job["rows"]]
print(json.dumps({"version": version("textattack"), "rows": rows}))
