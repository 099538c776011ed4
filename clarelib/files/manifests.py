"""The small file beside a run's records, which says what made them."""

import json
from pathlib import Path

from clarelib.errors import ClareError, one_line
from clarelib.files.formats import FORMAT, current_manifest, is_shared
from clarelib.files.outputs import write_whole
from clarelib.results import Json

OPENING = b'{"index": '  # of every line of records


def manifest_path(records: Path) -> Path:
    """No two names of records give one name of a manifest."""
    if records.suffix == ".jsonl":
        return records.with_suffix(".manifest.json")
    return records.with_name(records.name + ".manifest")


def load_manifest(path: Path) -> Json:
    try:
        manifest: Json = json.loads(path.read_bytes())
        if manifest["format"] > FORMAT:
            raise ClareError(
                f"{path} has format {manifest['format']}, from a newer clarelib; this one reads "
                f"{FORMAT}"
            )
        return current_manifest(manifest)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ClareError(
            f"{path} is damaged, or is no run's manifest ({one_line(error)})"
        ) from error


def read_manifest(records: Path) -> Json:
    own = manifest_path(records)
    if own.is_file():
        return load_manifest(own)
    shared = records.with_suffix(".manifest.json")
    if shared.is_file() and is_shared(manifest := load_manifest(shared)):
        return manifest
    raise ClareError(f"{records} is not a run's records: there is no {own.name} beside it")


def write_manifest(records: Path, manifest: Json) -> None:
    path = manifest_path(records)
    # Loading refuses a user's file of that name, which must not be lost.
    if path.exists() and is_shared(load_manifest(path)):
        for other in records.parent.iterdir():
            is_namesake = other.stem == records.stem and not manifest_path(other).exists()
            if is_namesake and other.is_file() and other.read_bytes().startswith(OPENING):
                write_whole(manifest_path(other), path.read_bytes())
    write_whole(path, json.dumps(manifest, indent=1) + "\n")
