"""Saves each table as CSV and LaTeX and each figure as PDF and PNG, and shows it."""

import html
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from clarelib.files import spreadsheet_csv, write_whole

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# One colour for each method, in every figure.
COLOURS = {
    "clare": "#0173b2",
    "clare-frugal": "#029e73",
    "textfooler": "#de8f05",
    "textfooler-lm": "#8c564b",
    "bert-attack": "#cc78bc",
}
LINES_A_FLOAT = 20
NO_BREAK = "\xa0"
_SPACE_IN_INTERVAL = re.compile(r"(?<=\d,) (?=-?[\d.,]+\])")
# pandas' own escaping leaves out brackets, stars and bars, which would then not stay text.
_LATEX = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
        "[": "{[}", "]": "{]}", "*": "{*}", "\n": " ", NO_BREAK: "~",
        "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}",
    }
)  # fmt: skip


def latex(value: object) -> str:
    return str(value).translate(_LATEX)


def _unbroken(cell: object) -> str:
    """So that no line breaks in the middle of an interval."""
    return _SPACE_IN_INTERVAL.sub(NO_BREAK, str(cell))


def _width(cells: list[str]) -> float:
    """In characters: a column is as wide as its longest word, or a third of its longest cell."""
    longest_word = max(len(word) for cell in cells for word in re.split("[ -]", cell))
    longest_cell = max(map(len, cells))
    return max(longest_word, longest_cell / 3) + 1


@dataclass
class Table:
    frame: pd.DataFrame
    title: str
    note: str
    best: set[tuple[int, str]] = field(default_factory=set)  # the cells in bold: line and column
    label: str = "comparison"  # in LaTeX, after "tab:"

    def _cells(self, escape: Callable[[str], str], bold: str) -> pd.DataFrame:
        cells = self.frame.reset_index(drop=True).map(lambda cell: escape(_unbroken(cell)))
        for line, column in self.best:
            cells.loc[line, column] = bold % cells.loc[line, column]
        return cells.rename(columns=escape)

    def __repr__(self) -> str:
        return f"{self.title}\n{self.frame.to_string(index=False)}\n{self.note}"

    def _repr_html_(self) -> str:
        table = self._cells(html.escape, "<b>%s</b>").to_html(index=False, border=0, escape=False)
        # Left to itself, JupyterLab sets every cell to the right.
        table = re.sub("<(t[dh])>", r'<\1 style="text-align:left">', table)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><b>{html.escape(self.title)}</b>{table}'
            f"<small>{html.escape(self.note)}</small></div>"
        )

    def to_latex(self) -> str:
        """Long cells wrap, and a long table goes on in further floats, so nothing is shrunk."""
        frame = self.frame.map(_unbroken).reset_index(drop=True)
        widths = [_width([name, *frame[name]]) for name in frame.columns]
        columns = "".join(
            rf">{{\raggedright\arraybackslash}}p{{\dimexpr{width / sum(widths):.3f}\linewidth-4pt}}"
            for width in widths
        )
        size = "footnotesize" if sum(widths) < 75 else "scriptsize"
        # LaTeX numbers the table itself.
        title = re.sub(r"^(Table \d+): (.*)", r"Laid out as the paper's \1: \2", self.title)
        cells = self._cells(latex, r"\textbf{%s}")

        floats = ["% Needs the packages array and booktabs.\n"]
        for start in range(0, max(1, len(frame)), LINES_A_FLOAT):
            part = cells[start : start + LINES_A_FLOAT].style.hide(axis="index")
            part.set_table_styles(
                [{"selector": size, "props": r":\setlength{\tabcolsep}{2pt};"}], overwrite=False
            )
            caption = f"{title} (continued)." if start else f"{title}. {self.note}"
            floats.append(
                part.to_latex(
                    column_format=columns,
                    caption=latex(caption),
                    label=None if start else f"tab:{self.label}",
                    environment="table*",
                    position_float="centering",
                    hrules=True,
                )
            )
        return "".join(floats)


@dataclass
class Figures:
    """One job's folder of tables and figures. Each is saved with a note on what made it."""

    folder: Path
    caveat: str = ""  # it opens every note

    def table(self, name: str, table: Table) -> Table:
        table = replace(table, note=f"{self.caveat} {table.note}".strip(), label=name)
        notes = [table.note if line == 0 else "" for line in range(len(table.frame))]
        as_csv = spreadsheet_csv(table.frame.assign(Note=notes)).replace("\r\n", "\n")
        write_whole(self.folder / f"{name}.csv", as_csv)
        write_whole(self.folder / f"{name}.tex", table.to_latex())
        return table

    def page(self, name: str, content: str) -> None:
        write_whole(self.folder / f"{name}.html", content)

    def figure(self, name: str, figure: "Figure | None", note: str) -> None:
        """It needs matplotlib's constrained layout, to make room for the note. None removes it."""
        if figure is None:
            for kind in ("png", "pdf"):
                (self.folder / f"{name}.{kind}").unlink(missing_ok=True)
            return
        characters_an_inch = 17
        note = textwrap.fill(
            f"{self.caveat} {note}".strip(), int(figure.get_figwidth() * characters_an_inch)
        )
        figure.supxlabel(note, fontsize=7, color="0.3", parse_math=False)
        self.folder.mkdir(parents=True, exist_ok=True)
        figure.savefig(self.folder / f"{name}.png", dpi=130)
        figure.savefig(self.folder / f"{name}.pdf", metadata={"CreationDate": None})
