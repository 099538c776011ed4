"""The one place that knows of older formats. What it gives back is as if written today."""

from clarelib.results import Json, Stop

FORMAT = 2

# What an identity means if it lacks these. A new setting needs a line here.
_IDENTITY_DEFAULTS: Json = {
    "revision": 1,
    "on_label": None,
    "draft": False,
    "truncate": False,
    "target_label": None,
    "protect": [],
    "banned": [],
    "add_obscenities": True,
    "careful_words": False,
    "max_loss_rise": None,
    "max_task_doubt": None,
    "question": None,
    "undo": False,
    "side": "longer",
    "language": "en",
    "rephrase_top_k": 0,
    "least_entailment": None,
    "topics_from": None,
    "constraints": [],
}
# Format 1 stored only these words for a failed row. They must stay as they were then.
_STOPS_OF_FORMAT_1 = {
    "no edits that keep the true label changed the prediction": Stop.JUDGED,
    "the cap on edits was reached": Stop.CAP,
    "the query budget ran out": Stop.BUDGET,
    "no word has a candidate that passes the constraints": Stop.NO_CANDIDATES,
}


def current_identity(identity: Json) -> Json:
    return {"method": identity["method"], **_IDENTITY_DEFAULTS, **identity}


def current_manifest(manifest: Json) -> Json:
    """`rows` is None where the count was not stored. `format` stays, until it is written again."""
    missing: Json = {"rows": None, "answers": {}, "witnesses": {}}
    return missing | manifest | {"identity": current_identity(manifest["identity"])}


def is_shared(manifest: Json) -> bool:
    """In format 1, run.manifest.json served run.jsonl and also run.old, whatever its ending."""
    return bool(manifest["format"] == 1)


def current_record(record: Json) -> Json:
    """Of a run or of an export."""
    stop = record["status"]
    if stop == "failed":
        stop = _STOPS_OF_FORMAT_1.get(record["reason"], Stop.HELD)
    return {"stop": stop} | record
