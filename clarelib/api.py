"""`clarelib.attack`."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from clarelib.inputs import Columns, read_examples
from clarelib.session import run_attack
from clarelib.settings import make_settings


def attack(
    texts: Any,
    victim: Any,
    *,
    labels: Any = None,
    text_pairs: Any = None,
    method: str = "clare",
    preset: str | None = None,
    out: str | Path | None = None,
    limit: int | None = None,
    text_column: str | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
    class_names: Sequence[str] | None = None,
    infiller: str | None = None,
    encoder: str | None = None,
    synonyms: str | None = None,
    judge: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    workers: int | None = None,
    ray_address: str | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> Any:
    """Edits texts until the victim gets them wrong. One string gives a `Result`; anything else gives `Results`.

    texts: a string, a list of strings or of pairs, the Path of a file, a DataFrame or a `datasets.Dataset`.
    victim: a hub name, a folder, a transformers pipeline, (model, tokenizer), a scikit-learn classifier, or a
        function from a list of texts to a row of class probabilities for each.
    labels: names or numbers. Without labels, the victim's own predictions are attacked.
    preset: a data set of the paper, such as "ag_news", whose settings are used.
    out: a JSON Lines file that gets each result as it finishes. The same call resumes it.
    settings: fields of `clarelib.settings.Settings`, such as `query_budget`, `max_edits`, `keep_label` and `draft`.
    """
    from clarelib.search import method_named

    method_named(method)
    chosen = make_settings(preset, method, **settings)
    examples = read_examples(texts, labels, text_pairs, Columns(text_column, pair_column, label_column), limit)
    models = {"infiller": infiller, "encoder": encoder, "synonyms": synonyms, "judge": judge}
    options: dict[str, Any] = {"class_names": class_names, "device": device, "precision": precision}
    options |= {role: str(name) if isinstance(name, Path) else name for role, name in models.items() if name}

    # Imported late, so that a mistake in the arguments is reported before torch has loaded.
    from clarelib.cluster import start_cluster
    from clarelib.engine import Engine

    alone = workers is None and ray_address is None
    with (
        nullcontext(Engine(victim, **options)) if alone else start_cluster(workers, ray_address, victim, options) as at
    ):
        results = run_attack(at, examples, method, chosen, Path(out) if out else None, progress)
    return results[0] if isinstance(texts, str) else results
