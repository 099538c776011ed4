"""The `clare` command."""

import argparse
import io
import os
import sys
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import clarelib
from clarelib.errors import ClareError, one_line
from clarelib.settings import PRESETS

METHODS = "clare, clare-released, clare-frugal, textfooler, textfooler-lm or bert-attack"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a later flag shares its beginning.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def _assignment(text: str) -> tuple[str, Any]:
    import yaml

    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    try:
        parsed = yaml.safe_load(value)
    except yaml.YAMLError:
        raise argparse.ArgumentTypeError(f"cannot read the value in {text!r}") from None
    if isinstance(parsed, str):
        # YAML takes 5e-3 and None for words.
        try:
            return name, None if parsed.lower() == "none" else float(parsed)
        except ValueError:
            pass
    return name, parsed


def _add_attack(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, help="CSV, TSV, JSON Lines, Parquet or .txt lines, gzipped or not")
    add("--victim", required=True, help="a hub name, a folder, or package.module:function")
    add("--out", type=Path, required=True, help="the records (JSON Lines); the same command resumes them")
    add("--method", default="clare", help=METHODS + " (default: clare)")
    add("--draft", action="store_true", default=None, help="far faster: the victim's weights choose what to ask it")
    add("--limit", type=int, metavar="N", help="attack only the first N rows")
    add("--show", type=int, default=5, metavar="N", help="print the first N successes (default: 5)")
    add = parser.add_argument_group("constraints").add_argument
    add("--query-budget", type=int, metavar="N", help="the most queries for one row")
    add("--max-edits", type=int, metavar="N", help="the most edits in one row")
    add("--max-modified", type=float, metavar="SHARE", help="the largest share of words modified, such as 0.2")
    add("--keep-label", action="store_true", default=None, help="pass over edits that may change the true label")
    add("--preset", help="the settings of one of the paper's data sets: " + ", ".join(PRESETS))
    add("--seed", type=int, metavar="N")
    add("--set", type=_assignment, action="append", default=[], metavar="NAME=VALUE", help="any setting, as sim=0.7")
    add = parser.add_argument_group("the file").add_argument
    add("--text-column", metavar="NAME", help="default: text")
    add("--pair-column", metavar="NAME", help="default: text_pair, if there is one")
    add("--label-column", metavar="NAME", help="default: label; with none, the victim's predictions are attacked")
    add = parser.add_argument_group("models").add_argument
    add("--class-names", type=lambda names: names.split(","), metavar="A,B", help="the victim's classes, in its order")
    add("--allow-pickle", action="store_true", help="load the victim from a pickle or joblib file that you trust")
    add("--infiller", metavar="NAME", help="the masked language model")
    add("--encoder", metavar="NAME", help="the similarity encoder; `use` is the Universal Sentence Encoder")
    add("--synonyms", metavar="FILE", help="TextFooler's neighbour table or word vectors")
    add("--judge", metavar="NAME", help="the entailment model behind --keep-label")
    add = parser.add_argument_group("hardware").add_argument
    add("--device", default="auto", help="auto, cpu, cuda, cuda:1 or mps")
    add("--precision", default="auto", help="auto, fp32, bf16, fp16 or int8")
    add("--workers", type=int, metavar="N", help="run N engines under Ray")
    add("--ray-address", metavar="ADDRESS", help="a running Ray cluster; by default, one worker a GPU or host")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="clare", description="Test a text classifier's robustness with CLARE.")
    parser.add_argument("--version", action="version", version=clarelib.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    attack = commands.add_parser("attack", help="attack a classifier on the rows of a file")
    _add_attack(attack)
    attack.set_defaults(command=_attack)

    report = commands.add_parser("report", help="turn a run's records into one HTML page")
    report.add_argument("records", type=Path)
    report.add_argument("--out", type=Path, required=True)
    report.add_argument("--no-judge", action="store_true", help="load no model, and leave valid A-rate out")
    report.set_defaults(command=_report)

    export = commands.add_parser("export", help="write a run's successes as training rows")
    export.add_argument("records", type=Path)
    export.add_argument("--out", type=Path, required=True, help="a .jsonl, .parquet or .csv file")
    export.add_argument("--valid-only", action="store_true", help="only those that the label judge accepts")
    export.set_defaults(command=_export)

    reproduce = commands.add_parser("reproduce", help="run the notebooks through papermill, in a checkout")
    reproduce.add_argument("notebooks", nargs="*", metavar="NOTEBOOK", help="beginnings of names, as 03 (default: all)")
    reproduce.add_argument("--profile", default="demo", help="demo, cpu, paper or a YAML file (default: demo)")
    reproduce.add_argument(
        "--replay", action="store_true", help="only rebuild tables and figures from exported records"
    )
    reproduce.add_argument(
        "--set", type=_assignment, action="append", default=[], metavar="NAME=VALUE", help="a value of the profile"
    )
    reproduce.set_defaults(command=_reproduce)
    return parser


def _unpickle(path: str) -> Any:
    try:
        import joblib

        return joblib.load(path)
    except Exception as error:
        raise ClareError(f"cannot load {path} ({one_line(error)})") from error


def _attack(file: Path, victim: Any, show: int, allow_pickle: bool, **options: Any) -> None:
    from clarelib.settings import make_settings

    began, settings = time.perf_counter(), dict(options.pop("set"))
    make_settings(**settings)
    victim = _unpickle(victim) if allow_pickle and Path(victim).is_file() else victim
    given = settings | {k: v for k, v in options.items() if v is not None}
    results = clarelib.attack(file, victim, **given)
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for result in [result for result in results if result.status == "success"][: max(show, 0)]:
        print(f"row {result.index}, {result.diff(colour)}\n")
    for result in [result for result in results if result.status == "refused"][:5]:
        print(f"row {result.index} was refused: {result.reason}")
    if not results[0].labelled:
        print("There are no labels (see --label-column), so the victim's own predictions were attacked.")
    summary = results.summary()
    print(
        "{rows:,} rows: {success:,} broken, {failed:,} held, {skipped:,} already wrong, {refused:,} refused".format(
            **summary
        )
    )
    figures = {"a_rate": "A-rate {:.1f}%", "mod": "Mod {:.1f}%", "queries": "{:,.0f} queries a row"}
    if given.get("draft"):
        figures["queries"] += " after drafts (not a black-box count)"
    shown = [form.format(summary[name]) for name, form in figures.items() if summary[name] is not None]
    print(
        ", ".join([*shown, f"{time.perf_counter() - began:,.0f} s in all"]) + f"; the records are in {options['out']}"
    )


def _report(records: Path, out: Path, no_judge: bool) -> None:
    from clarelib.report import write_report

    write_report(records, out, judged=not no_judge)
    print(f"The report is in {out}")


def _export(records: Path, out: Path, valid_only: bool) -> None:
    from clarelib.export import write_training_rows

    print(f"{write_training_rows(records, out, valid_only):,} training rows are in {out}")


def _reproduce(notebooks: list[str], profile: str, replay: bool, **options: Any) -> None:
    from clarelib.study.reproduce import reproduce

    reproduce(notebooks, {"profile": profile, "replay": replay, **dict(options["set"])})


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    options = vars(_parser().parse_args(arguments))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"clare: warning: {message}", file=sys.stderr)
            options.pop("command")(**options)
    except (ClareError, OSError) as error:
        print(f"clare: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("clare: interrupted; the same command resumes", file=sys.stderr)
        return 130
    return 0
