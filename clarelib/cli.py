"""The `clare` command's arguments, errors and exit codes. `commands.py` does the work."""

import argparse
import io
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import clarelib
from clarelib import commands
from clarelib.audit.reading.files import FORMATS
from clarelib.audit.reading.hub import HUB
from clarelib.errors import ClareError
from clarelib.files.values import read_value
from clarelib.language import LANGUAGES
from clarelib.settings import PRESETS

COULD_NOT_RUN, BAD_ARGUMENTS, GATE_FAILED, INTERRUPTED = 1, 2, 3, 130
METHODS = (
    "clare, clare-released, clare-frugal, clare-labels, textfooler, textfooler-lm, bert-attack"
)
SOURCE = f"CSV, TSV, Excel, JSON, Parquet or .txt lines, gzipped or not; or {HUB}owner/name"
ACCEPTED = "only the successes accepted in this file of marks, saved from the report"

AddArgument = Callable[..., argparse.Action]


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a later flag shares its beginning.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(BAD_ARGUMENTS, f"{self.prog}: {message} (see {self.prog} --help)\n")


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _source(text: str) -> Path | str:
    return text if text.startswith(HUB) else _path(text)


def _names(text: str) -> list[str]:
    return text.split(",")


def _percent(text: str) -> float:
    value = float(text.removesuffix("%"))
    if not 0 <= value <= 100:
        raise argparse.ArgumentTypeError(f"{text} is not from 0 to 100")
    return value


def _assignment(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    try:
        return name, read_value(value)
    except ClareError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _switch(add: AddArgument, flag: str, help: str) -> None:
    """A setting that stays as its preset has it, unless the flag is given."""
    add(flag, action="store_true", default=None, help=help)


def _add_set(add: AddArgument, help: str) -> None:
    options = {"type": _assignment, "action": "append", "default": [], "metavar": "NAME=VALUE"}
    add("--set", dest="assignments", help=help, **options)


def _add_victim(add: AddArgument) -> None:
    add("--victim", required=True, help="a hub name, a folder, or package.module:function")
    add("--class-names", type=_names, metavar="A,B", help="the victim's classes, in its order")
    add("--on-label", metavar="NAME", help="for a multi-label victim, the label that is attacked")
    add("--allow-pickle", action="store_true", help="load a pickle or joblib file that you trust")


def _add_run(add: AddArgument) -> None:
    add("--out", type=_path, required=True, help="the records; the same command resumes them")
    add("--show", type=int, default=5, metavar="N", help="print N successes (default: 5)")
    add(
        "--fail-above",
        type=_percent,
        metavar="PERCENT",
        help="exit 3 unless all but this share of the rows have held",
    )


def _add_file(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the file").add_argument
    add("--limit", type=int, metavar="N", help="take only the first N rows")
    add("--sample", type=int, metavar="N", help="take N rows at random")
    add("--split", metavar="NAME", help="of a data set on the hub, such as test")
    add("--subset", metavar="NAME", help="of a data set on the hub that has several")
    add("--language", choices=LANGUAGES, metavar="CODE", help="default: en")
    add("--text-column", metavar="NAME", help="default: text")
    add("--pair-column", metavar="NAME", help="default: text_pair, if there is one")
    add("--label-column", metavar="NAME", help="default: label, if there is one")
    add("--format", choices=FORMATS, help="default: by the file's ending")
    add("--no-header", dest="header", action="store_false", help="the columns are named 1, 2, ...")


def _add_hardware(parser: argparse.ArgumentParser) -> AddArgument:
    add = parser.add_argument_group("hardware").add_argument
    add("--device", help="auto, cpu, cuda, cuda:1 or mps")
    add("--precision", help="auto, fp32, bf16, fp16 or int8")
    return add


def _add_edits(add: AddArgument) -> None:
    add("--protect", action="append", metavar="PHRASE", help="never touch this; may be repeated")
    add("--banned", action="append", metavar="WORD", help="never write this; may be repeated")
    add("--side", help="the text of a pair that is edited: longer, shorter, text or text_pair")
    add("--seed", type=int, metavar="N", help="decides each random choice, --sample too")
    _add_set(add, "any setting, as sim=0.7")


def _add_augment(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=_source, help=SOURCE)
    add("--out", type=_path, required=True, help="a .jsonl file; the same command resumes it")
    add("--per-row", type=int, default=4, metavar="N", help="how many variants (default: 4)")
    _add_edits(add)
    _add_file(parser)
    _add_hardware(parser)


def _add_attack(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=_source, help=SOURCE)
    _add_victim(add)
    _add_run(add)
    add("--method", help=f"by default clare-natural, which finds believable failures; or {METHODS}")
    add("--target-label", metavar="NAME", help="a success must get this class")
    add(
        "--draft",
        action=argparse.BooleanOptionalAction,
        help="faster: the victim's weights choose what it is asked (default: in clare-natural)",
    )
    _add_file(parser)

    add = parser.add_argument_group("constraints").add_argument
    add(
        "--preset",
        help=f"natural (the default); one of {', '.join(PRESETS)}; or both, as natural,yelp",
    )
    add("--query-budget", type=int, metavar="N", help="the most queries for one row")
    add("--max-edits", type=int, metavar="N", help="the most edits in one row")
    add("--max-modified", type=float, metavar="SHARE", help="the most words modified, such as 0.2")
    _switch(add, "--keep-label", "pass over edits that may change the true label")
    _switch(add, "--topics", "the classes are topics, which an edit that adds something keeps")
    _switch(add, "--truncate", "attack the beginning of a row that is too long")
    _add_edits(add)

    add = parser.add_argument_group("helper models").add_argument
    add("--infiller", metavar="NAME", help="the masked language model")
    add("--encoder", metavar="NAME", help="the similarity encoder; `use` is the paper's")
    add("--synonyms", metavar="FILE", help="TextFooler's neighbour table or word vectors")
    add("--judge", metavar="NAME", help="the entailment model")
    add("--task-judge", metavar="NAME", help="the instruction-tuned model of max_task_doubt")

    add = _add_hardware(parser)
    add("--workers", type=int, metavar="N", help="run N engines under Ray")
    add("--ray-address", metavar="ADDRESS", help="a running Ray cluster")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="clare", description="Test a text classifier's robustness with CLARE.")
    parser.add_argument("--version", action="version", version=clarelib.__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Callable[..., bool | None], *paths: str) -> argparse.ArgumentParser:
        summary = str(run.__doc__).partition("\n")[0]
        own = subparsers.add_parser(run.__name__, help=summary, description=summary)
        own.set_defaults(command=run)
        for name in paths:
            own.add_argument(name, type=_path)
        return own

    _add_attack(command(commands.attack))
    _add_augment(command(commands.augment))

    add = command(commands.report, "records").add_argument
    add("--out", type=_path, required=True)
    add("--no-judge", action="store_true", help="load no model, and leave the judge's verdicts out")

    add = command(commands.export, "records").add_argument
    add("--out", type=_path, required=True, help="a .jsonl, .parquet or .csv file")
    add(
        "--valid-only",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="leave out those whose label a judge doubts (default: yes)",
    )
    add(
        "--marks", type=_path, metavar="MARKS", help="your marks from the report overrule the judge"
    )
    add("--accepted", type=_path, metavar="MARKS", help=ACCEPTED)

    weaknesses = command(commands.weaknesses, "records")
    _add_victim(weaknesses.add_argument)
    weaknesses.add_argument("--rows", type=_source, required=True, help="held-out rows")
    weaknesses.add_argument("--seed", type=int, metavar="N", help="decides each random choice")
    _add_file(weaknesses)
    _add_hardware(weaknesses)

    add = command(commands.retest, "records").add_argument
    _add_victim(add)
    _add_run(add)
    add("--accepted", type=_path, metavar="MARKS", help=ACCEPTED)

    add = command(commands.compare, "old", "new").add_argument
    add("--show", type=int, default=10, metavar="N", help="print N rows that changed (default: 10)")
    add(
        "--fail-above",
        type=_percent,
        metavar="POINTS",
        help="exit 3 if the new run is surely worse by over this; untested rows count against it",
    )

    add = command(commands.reproduce).add_argument
    add("notebooks", nargs="*", metavar="NOTEBOOK", help="such as 03 (default: the paper's)")
    add("--profile", default="demo", help="demo, cpu, paper or a YAML file (default: demo)")
    add("--replay", action="store_true", help="only rebuild tables and figures from the records")
    _add_set(add, "a value of the profile")

    command(commands.gather, "output_dir")
    return parser


def _complain(message: object) -> None:
    print("clare:", *str(message).splitlines(), file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal may lack a character of a text
    options = vars(_parser().parse_args(arguments))
    command = options.pop("command")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _complain(f"warning: {message}")
            return GATE_FAILED if command(**options) else 0
    except (ClareError, OSError) as error:
        _complain(error)
        return COULD_NOT_RUN
    except MemoryError:
        _complain("out of memory; try fewer rows (--limit) or a smaller model")
        return COULD_NOT_RUN
    except KeyboardInterrupt:
        _complain("interrupted; the same command resumes")
        return INTERRUPTED
