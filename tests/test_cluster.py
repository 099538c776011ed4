"""Workers on a real local Ray cluster."""

import json
import os
import signal
from pathlib import Path

import pytest
import stubs

import clarelib

pytestmark = pytest.mark.slow

TEXTS = [f"{text} {n}" for n in range(5) for text in stubs.TEXTS]
LABELS = [int(p > 0.5) for _, p in stubs.victim(TEXTS)]


@pytest.fixture(autouse=True)
def workers_find_the_stubs(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))


def test_a_worker_killed_mid_run_loses_and_repeats_no_row(tmp_path):
    driver, marker, fatal = os.getpid(), tmp_path / "killed", TEXTS[17]

    def victim(texts):
        if fatal in texts and os.getpid() != driver and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return stubs.victim(texts)

    out = tmp_path / "run.jsonl"
    spread = clarelib.attack(TEXTS, victim, labels=LABELS, out=out, workers=2, **stubs.options())
    assert marker.exists() and spread == clarelib.attack(
        TEXTS, victim, labels=LABELS, **stubs.options()
    )
    assert [json.loads(line)["index"] for line in out.read_text().splitlines()] == list(
        range(len(TEXTS))
    )
    assert clarelib.attack(TEXTS, victim, labels=LABELS, out=out, **stubs.options()) == spread


def test_workers_take_a_users_action_and_constraint(tmp_path):
    def shout(words, position):
        return [words[position].upper() + "!"]

    parts = {"actions": ["insert", shout, "slip"], "constraints": [lambda old, new: "red" in new]}
    options = stubs.options() | parts | {"out": tmp_path / "run.jsonl"}
    spread = clarelib.attack(TEXTS, stubs.victim, workers=2, limit=12, **options)
    assert spread.successes and clarelib.attack(TEXTS, stubs.victim, **options)[:12] == spread
    assert clarelib.attack(TEXTS[:12], stubs.victim, **options | {"out": None}) == spread


def test_a_cluster_is_joined_by_its_address_and_a_workers_error_comes_back_plainly():
    from ray.cluster_utils import Cluster

    cluster = Cluster(
        initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False}
    )
    try:
        with pytest.raises(clarelib.ClareError, match="^the victim .* logits"):
            clarelib.attack(
                TEXTS,
                lambda texts: [[0.2, 0.3]] * len(texts),
                ray_address=cluster.address,
                **stubs.options(),
            )
    finally:
        cluster.shutdown()


@pytest.mark.parametrize(
    ("node", "message"),
    [({"num_cpus": 0}, "no live node with a CPU"), ({"num_cpus": 1, "num_gpus": 1}, "GPUs busy")],
)
def test_a_cluster_that_cannot_run_a_worker_says_so(node, message, monkeypatch):
    import ray

    monkeypatch.setattr("clarelib.engine.cluster.START_SECONDS", 2)
    ray.init("local", include_dashboard=False, **node)
    try:
        if "num_gpus" in node:
            taken = ray.util.placement_group([{"GPU": 1}])
            ray.get(taken.ready())
        with pytest.raises(clarelib.ClareError, match=message):
            clarelib.attack(TEXTS, stubs.victim, workers=1, **stubs.options() | {"device": "auto"})
    finally:
        ray.shutdown()
