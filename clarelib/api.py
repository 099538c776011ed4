"""`clarelib.attack`."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clarelib.files.examples import Columns, read_examples
from clarelib.files.outputs import check_output
from clarelib.results import Json, Label
from clarelib.settings import make_settings

if TYPE_CHECKING:
    from clarelib.search import Search


def attack(
    texts: object,
    victim: object,
    *,
    labels: object = None,
    text_pairs: object = None,
    method: "str | Search" = "clare",
    preset: str | Sequence[str] | None = None,
    out: str | Path | None = None,
    limit: int | None = None,
    text_column: str | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
    format: str | None = None,
    header: bool = True,
    class_names: Sequence[Label] | None = None,
    on_label: Label = None,
    infiller: str | None = None,
    encoder: str | None = None,
    synonyms: str | None = None,
    judge: str | None = None,
    task_judge: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    workers: int | None = None,
    ray_address: str | None = None,
    progress: bool | None = None,
    **settings: object,
) -> Any:
    """Edits texts until the victim gets them wrong. One string gives a `Result`; anything else gives `Results`.

    texts: a string, a list of strings or of pairs, the Path of a file, a DataFrame or a `datasets.Dataset`.
    victim: a hub name, a folder, a transformers pipeline, (model, tokenizer), a scikit-learn classifier, or a
        function from a list of texts to a row of class probabilities, or a label, for each.
    labels: names or numbers. Without labels, the victim's own predictions are attacked.
    method: a name, or your own search as a generator function.
    preset: "natural", a data set of the paper such as "ag_news", or both in a list.
    out: a JSON Lines file that gets each result as it finishes. The same call resumes it.
    on_label: for a multi-label victim, the label that is attacked.
    settings: fields of `clarelib.settings.Settings`, such as `query_budget`, `target_label`, `protect` and `draft`.
    """
    from clarelib.search import find_method

    find_method(method)
    chosen, out = make_settings(preset, method, **settings), Path(out).expanduser() if out else None
    if out:
        check_output(out, [texts] if isinstance(texts, Path) else [])
    columns = Columns(text_column, pair_column, label_column, format, header)
    examples = read_examples(texts, labels, text_pairs, columns, limit)
    options: Json = {"class_names": class_names, "on_label": on_label, "device": device, "precision": precision}
    options |= {
        "infiller": infiller,
        "encoder": encoder,
        "synonyms": synonyms,
        "judge": judge,
        "task_judge": task_judge,
    }

    # Imported late, so that a mistake in the arguments is reported before torch has loaded.
    from clarelib.engine.cluster import start_cluster
    from clarelib.engine.engine import Engine
    from clarelib.engine.resume import run_attack

    alone = workers is None and ray_address is None
    with (
        nullcontext(Engine(victim, **options)) if alone else start_cluster(workers, ray_address, victim, options) as at
    ):
        results = run_attack(at, examples, method, chosen, out, progress)
    return results[0] if isinstance(texts, str) else results
