"""Saves each table as CSV and LaTeX and each figure as PDF and PNG, with its note, and shows it in the notebook."""

import html
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from clarelib.export import spreadsheet_csv
from clarelib.records import write_whole

_LATEX = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "[": "{[}", "]": "{]}"},
        **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ", "*": "{*}"},
    }
)
_METHODS = ("clare", "clare-released", "clare-frugal", "textfooler", "textfooler-lm", "bert-attack")
COLOURS = dict(zip(_METHODS, ("#0173b2", "#56b4e9", "#029e73", "#de8f05", "#ca9161", "#cc78bc"), strict=True))


def latex(value: object) -> str:
    return str(value).translate(_LATEX)


@dataclass
class Table:
    frame: pd.DataFrame
    title: str
    note: str

    def __repr__(self) -> str:
        return f"{self.title}\n{self.frame.to_string(index=False)}\n{self.note}"

    def _repr_html_(self) -> str:
        table = self.frame.to_html(index=False, border=0)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><b>{html.escape(self.title)}</b>{table}'
            f"<small>{html.escape(self.note)}</small></div>"
        )

    def to_latex(self) -> str:
        head, *body = (" & ".join(map(latex, line)) + r" \\" for line in [self.frame.columns, *self.frame.to_numpy()])
        # LaTeX numbers the table itself.
        title = re.sub(r"^(Table \d+): (.*)", r"The paper's \1, reproduced: \2", self.title)
        lines = [
            "% Needs the packages booktabs and adjustbox.",
            r"\begin{table}\centering",
            rf"\caption{{{latex(title)}. {latex(self.note)}}}",
            r"\begin{adjustbox}{max width=\linewidth, max totalheight=0.85\textheight}",
            rf"\begin{{tabular}}{{{'l' * len(self.frame.columns)}}}",
            *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}\end{adjustbox}\end{table}",
        ]
        return "\n".join(lines) + "\n"


@dataclass
class Figures:
    folder: Path

    def table(self, name: str, title: str, frame: pd.DataFrame, note: str) -> Table:
        table = Table(frame, title, note)
        notes = [note if line == 0 else "" for line in range(len(frame))]
        write_whole(self.folder / f"{name}.csv", spreadsheet_csv(frame.assign(Note=notes)))
        write_whole(self.folder / f"{name}.tex", table.to_latex())
        return table

    def page(self, name: str, content: str) -> None:
        write_whole(self.folder / f"{name}.html", content)

    def figure(self, name: str, figure: Any, note: str) -> None:
        """The figure must use matplotlib's constrained layout, which makes room for the note."""
        note = textwrap.fill(note, int(figure.get_figwidth() * 17))
        figure.supxlabel(note, fontsize=7, color="0.3", parse_math=False)
        self.folder.mkdir(parents=True, exist_ok=True)
        figure.savefig(self.folder / f"{name}.png", dpi=130)
        figure.savefig(self.folder / f"{name}.pdf", metadata={"CreationDate": None})
