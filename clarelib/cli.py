"""The `clare` command's arguments, errors and exit codes."""

import argparse
import io
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import clarelib
from clarelib import commands
from clarelib.errors import ClareError
from clarelib.files.reading import FORMATS
from clarelib.settings import PRESETS

METHODS = "clare, clare-released, clare-frugal, clare-labels, textfooler, textfooler-lm or bert-attack"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a later flag shares its beginning.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def _assignment(text: str) -> tuple[str, object]:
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


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _add_victim(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--victim", required=True, help="a hub name, a folder, or package.module:function")
    add("--out", type=_path, required=True, help="the records (JSON Lines); the same command resumes them")
    add("--class-names", type=lambda names: names.split(","), metavar="A,B", help="the victim's classes, in its order")
    add("--on-label", metavar="NAME", help="for a multi-label victim, the label that is attacked")
    add("--allow-pickle", action="store_true", help="load the victim from a pickle or joblib file that you trust")
    add("--show", type=int, default=5, metavar="N", help="print the first N successes (default: 5)")
    add("--fail-above", type=_percent, metavar="PERCENT", help="exit 3 if the A-rate is, or could be, over this")


def _percent(text: str) -> float:
    if not 0 <= (value := float(text.removesuffix("%"))) <= 100:
        raise argparse.ArgumentTypeError(f"{text} is not from 0 to 100")
    return value


def _add_attack(parser: argparse.ArgumentParser) -> None:
    _add_victim(parser)
    add = parser.add_argument
    add("file", type=_path, help="CSV, TSV, Excel, JSON, Parquet or .txt lines, gzipped or not")
    add("--method", default="clare", help=METHODS + " (default: clare)")
    add("--draft", action="store_true", default=None, help="far faster: the victim's weights choose what to ask it")
    add("--target-label", metavar="NAME", help="a success must get this class, and not just any wrong one")
    add("--limit", type=int, metavar="N", help="attack only the first N rows")
    add = parser.add_argument_group("constraints").add_argument
    add("--preset", help="natural; one of the paper's data sets (" + ", ".join(PRESETS) + "); or both, as natural,yelp")
    add("--protect", action="append", metavar="PHRASE", help="never touch this; may be given again")
    add("--banned", action="append", metavar="WORD", help="never write this; may be given again")
    add("--query-budget", type=int, metavar="N", help="the most queries for one row")
    add("--max-edits", type=int, metavar="N", help="the most edits in one row")
    add("--max-modified", type=float, metavar="SHARE", help="the largest share of words modified, such as 0.2")
    add("--keep-label", action="store_true", default=None, help="pass over edits that may change the true label")
    add("--seed", type=int, metavar="N")
    add("--set", type=_assignment, action="append", default=[], metavar="NAME=VALUE", help="any setting, as sim=0.7")
    add = parser.add_argument_group("the file").add_argument
    add("--text-column", metavar="NAME", help="default: text")
    add("--pair-column", metavar="NAME", help="default: text_pair, if there is one")
    add("--label-column", metavar="NAME", help="default: label; with none, the victim's predictions are attacked")
    add("--format", choices=FORMATS, help="default: by the file's ending")
    add("--no-header", dest="header", action="store_false", help="the columns are then named 1, 2 and so on")
    add("--truncate", action="store_true", default=None, help="attack the beginning of a row that is too long")
    add = parser.add_argument_group("models").add_argument
    add("--infiller", metavar="NAME", help="the masked language model")
    add("--encoder", metavar="NAME", help="the similarity encoder; `use` is the Universal Sentence Encoder")
    add("--synonyms", metavar="FILE", help="TextFooler's neighbour table or word vectors")
    add("--judge", metavar="NAME", help="the entailment model behind --keep-label")
    add("--task-judge", metavar="NAME", help="the instruction-tuned model behind --preset natural")
    add = parser.add_argument_group("hardware").add_argument
    add("--device", default="auto", help="auto, cpu, cuda, cuda:1 or mps")
    add("--precision", default="auto", help="auto, fp32, bf16, fp16 or int8")
    add("--workers", type=int, metavar="N", help="run N engines under Ray")
    add("--ray-address", metavar="ADDRESS", help="a running Ray cluster; by default, one worker a GPU or host")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="clare", description="Test a text classifier's robustness with CLARE.")
    parser.add_argument("--version", action="version", version=clarelib.__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Callable[..., bool | None], what: str, *paths: str) -> argparse.ArgumentParser:
        own = subparsers.add_parser(run.__name__, help=what, description=what)
        own.set_defaults(command=run)
        for name in paths:
            own.add_argument(name, type=_path)
        return own

    accepted = "only the successes accepted in this file of marks, saved from the report"
    _add_attack(command(commands.attack, "attack a classifier on the rows of a file"))

    add = command(commands.report, "turn a run's records into one HTML page", "records").add_argument
    add("--out", type=_path, required=True)
    add("--no-judge", action="store_true", help="load no model, and leave valid A-rate out")

    add = command(commands.export, "write a run's successes as training rows", "records").add_argument
    add("--out", type=_path, required=True, help="a .jsonl, .parquet or .csv file")
    add("--valid-only", action="store_true", help="only those that the label judge accepts")
    add("--accepted", type=_path, metavar="MARKS", help=accepted)

    retest = command(commands.retest, "try a run's successes on another model, with no search", "records")
    _add_victim(retest)
    retest.add_argument("--accepted", type=_path, metavar="MARKS", help=accepted)

    add = command(commands.compare, "compare two runs on the same rows", "old", "new").add_argument
    add("--show", type=int, default=10, metavar="N", help="print N rows that changed, the worse first (default: 10)")
    add("--fail-above", type=_percent, metavar="POINTS", help="exit 3 if the new run is surely worse by over this")

    add = command(commands.reproduce, "run the notebooks through papermill").add_argument
    add("notebooks", nargs="*", metavar="NOTEBOOK", help="beginnings of names, as 03 (default: all)")
    add("--profile", default="demo", help="demo, cpu, paper or a YAML file (default: demo)")
    add("--replay", action="store_true", help="only rebuild tables and figures from exported records")
    add("--set", type=_assignment, action="append", default=[], metavar="NAME=VALUE", help="a value of the profile")

    command(commands.gather, "put the jobs of a sweep into one table and one plot", "output_dir")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    options = vars(_parser().parse_args(arguments))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"clare: warning: {message}", file=sys.stderr)
            return 3 if options.pop("command")(**options) else 0
    except (ClareError, OSError) as error:
        print(f"clare: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 1
    except MemoryError:
        print("clare: out of memory; try fewer rows (--limit) or a smaller model", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("clare: interrupted; the same command resumes", file=sys.stderr)
        return 130
