"""What is stored: records, a run's identity, and hashes. An experiment may use these names."""

from clarelib.files.downloads import CLARE_AUTHORS
from clarelib.files.formats import FORMAT, current_record
from clarelib.files.hashes import digest, file_digest
from clarelib.files.identity import differences, is_outdated, is_superseded
from clarelib.files.manifests import manifest_path, read_manifest
from clarelib.files.outputs import spreadsheet_csv, write_whole
from clarelib.files.pages import render
from clarelib.files.records import row_digest, write_run
from clarelib.files.rows import label_key, match_labels
from clarelib.files.values import read_value

__all__ = [
    "CLARE_AUTHORS", "FORMAT", "current_record", "differences", "digest", "file_digest",
    "is_outdated", "is_superseded", "label_key", "manifest_path", "match_labels", "read_manifest",
    "read_value", "render", "row_digest", "spreadsheet_csv", "write_run", "write_whole",
]  # fmt: skip
