"""For each kind of victim, method and gate: only a sound victim holds, and only it passes."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import stubs
from mock_server import serving

import clarelib
from clarelib.audit.report import gates
from clarelib.audit.report.compare import Comparison
from clarelib.search import METHODS

pytestmark = [pytest.mark.usefixtures("in_tmp_path"), pytest.mark.filterwarnings("ignore:clean")]

CLASSES = ["negative", "positive"]
ROWS = {
    "Hot soup, fresh salad, tender beef and a rich lemon cake made the lunch a joy.": "positive",
    "Dusty rooms, rude staff and a broken heater made the long weekend a misery.": "negative",
}
PROTECT = ["joy", "misery"]


def sound(text):
    return "negative" if "misery" in text else "positive"


# From a text to the name of a class, or to something else.
FAULTY = {
    "wrong on every edit": lambda text: CLASSES[(sound(text) == "positive") == (text in ROWS)],
    "constant": lambda text: "positive",
    "unreadable": lambda text: ROWS.get(text, "N/A"),
}


class Estimator:
    classes_ = np.array(CLASSES)

    def __init__(self, decide):
        self.decide = decide

    def predict(self, texts):
        return [self.decide(text) for text in texts]

    def predict_proba(self, texts):
        return [[0.2, 0.8] if self.decide(text) == "positive" else [0.8, 0.2] for text in texts]


@pytest.fixture(params=["probabilities", "labels", "estimator", "server"])
def victim_of(request):
    if request.param != "server":
        part = {"probabilities": "predict_proba", "labels": "predict"}.get(request.param)
        yield lambda decide: getattr(Estimator(decide), part) if part else Estimator(decide)
        return
    with serving(sound) as server:

        def served(decide):
            server.decide = decide
            return clarelib.Prompted(server.url, "{text}", CLASSES)

        yield served


def attack(victim, method, out, **more):
    settings = {"protect": PROTECT, "query_budget": None, "top_k": 2, "max_loss_rise": None}
    options = stubs.helpers() | settings | {"method": method, "out": out, "class_names": CLASSES}
    return clarelib.attack(list(ROWS), victim, labels=list(ROWS.values()), **options | more)


@pytest.mark.parametrize("method", METHODS)
def test_only_a_sound_victim_holds_and_passes(victim_of, method, request):
    kind = request.node.callspec.params["victim_of"]
    if kind == "labels" and METHODS[method].needs_scores:
        with pytest.raises(clarelib.ClareError, match="only labels"):
            attack(victim_of(sound), method, "sound.jsonl")
        return
    few = {"sim": None, "actions": "replace"}
    good = attack(victim_of(sound), method, "sound.jsonl", **few)
    assert gates.on_rows(good, 0).passed
    assert gates.on_comparison(Comparison.of(Path("sound.jsonl"), Path("sound.jsonl")), 0).passed
    for fault, decide in FAULTY.items():
        if (fault, kind) == ("unreadable", "probabilities"):
            continue  # numbers always name a class
        results = attack(victim_of(decide), method, f"{fault}.jsonl", **few)
        assert "held" not in {result.outcome for result in results}, fault
        assert not gates.on_rows(results, 99).passed
        worst = Comparison.of(Path("sound.jsonl"), Path(f"{fault}.jsonl")).shifts_at_worst()
        assert worst["Broken, already wrong or untested"].rise.value == 100


def test_no_faulty_victim_passes_a_retest(victim_of):
    attack(Estimator(FAULTY["wrong on every edit"]), "clare", "old.jsonl", sim=None)
    for fault, decide in {"sound": sound, **FAULTY}.items():
        victim = victim_of(decide)
        if fault == "unreadable" and getattr(victim, "__name__", "") == "predict_proba":
            continue
        results = clarelib.Attacker(victim, class_names=CLASSES).retest("old.jsonl", fault)
        assert gates.on_rows(results, 99).passed == (fault == "sound")


class Strict(stubs.Models):
    """Its judge accepts one word alone."""

    def entailment(self, pairs):
        return [float(any("small" in text for text in pair)) for pair in pairs]


@pytest.mark.parametrize("method", ["clare-natural", "clare-frugal", "clare"])
def test_a_row_does_not_hold_while_a_flip_would_have_counted(method):
    def decide(text):
        return sound(text) if "quite" in text else FAULTY["wrong on every edit"](text)

    more = {"preset": "natural", "top_k": 100, "judge": Strict()}
    results = attack(Estimator(decide), method, None, **more)
    assert "held" not in {result.outcome for result in results}
    assert method != "clare-natural" or len(results.successes) == 2


@pytest.mark.parametrize("as_function", [False, True])
def test_a_victim_that_has_been_fitted_again_gives_its_new_answers(as_function):
    model = Estimator(sound)
    attacker = clarelib.Attacker(model.predict_proba if as_function else model)
    assert attacker.predict(["a joy"])[0][1] > 0.5
    model.decide = lambda text: "negative"
    assert attacker.predict(["a joy"])[0][1] < 0.5


@pytest.mark.slow
def test_two_threads_make_their_first_call_at_once():
    from conftest import SST2

    attacker = clarelib.Attacker(SST2, device="cpu", precision="fp32")
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(attacker.predict, [["A good film."]] * 2)
    assert first == second and first[0][1] > 0.9
