"""Saves each table as CSV and LaTeX and each figure as PDF and PNG, with its note, and shows it in the notebook."""

import html
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from clarelib.files.outputs import spreadsheet_csv, write_whole

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LINES_A_FLOAT = 20
_INTERVAL = re.compile(r"(?<=\d,) (?=-?[\d.,]+\])")  # the space inside one, where a line must not break
_LATEX = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "[": "{[}", "]": "{]}"},
        **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ", "*": "{*}", "\xa0": "~"},
    }
)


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
        # Left to itself, JupyterLab sets every cell to the right and breaks an interval in the middle.
        frame = self.frame.map(lambda cell: _INTERVAL.sub("\xa0", str(cell)))
        table = re.sub("<(t[dh])>", r'<\1 style="text-align:left">', frame.to_html(index=False, border=0))
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><b>{html.escape(self.title)}</b>{table}'
            f"<small>{html.escape(self.note)}</small></div>"
        )

    def to_latex(self) -> str:
        """Long cells wrap and a long table goes on in further floats, so that nothing is shrunk to fit."""
        lines = [
            [_INTERVAL.sub("\xa0", str(cell)) for cell in line] for line in [self.frame.columns, *self.frame.to_numpy()]
        ]
        # A column is as wide as its longest word, or a third of its longest cell.
        columns = zip(*lines, strict=True)
        widths = [max(max(len(cell) / 3, *map(len, re.split("[ -]", cell))) for cell in own) + 1 for own in columns]
        shapes = "".join(
            rf">{{\raggedright\arraybackslash}}p{{\dimexpr{w / sum(widths):.3f}\linewidth-4pt}}" for w in widths
        )
        head, *body = (" & ".join(map(latex, line)) + r" \\" for line in lines)
        # LaTeX numbers the table itself.
        title = re.sub(r"^(Table \d+): (.*)", r"The paper's \1, reproduced: \2", self.title)
        parts = ["% Needs the packages array and booktabs."]
        for start in range(0, max(1, len(body)), LINES_A_FLOAT):
            parts += [
                r"\begin{table*}\centering",
                rf"\caption{{{latex(title)}{' (continued).' if start else '. ' + latex(self.note)}}}",
                rf"\{'footnotesize' if sum(widths) < 75 else 'scriptsize'}\setlength{{\tabcolsep}}{{2pt}}",
                *(
                    rf"\begin{{tabular}}{{{shapes}}}",
                    r"\toprule",
                    head,
                    r"\midrule",
                    *body[start : start + LINES_A_FLOAT],
                ),
                r"\bottomrule\end{tabular}\end{table*}",
            ]
        return "\n".join(parts) + "\n"


@dataclass
class Figures:
    folder: Path

    def table(self, name: str, title: str, frame: pd.DataFrame, note: str) -> Table:
        table = Table(frame, title, note)
        notes = [note if line == 0 else "" for line in range(len(frame))]
        write_whole(self.folder / f"{name}.csv", spreadsheet_csv(frame.assign(Note=notes)).replace("\r\n", "\n"))
        write_whole(self.folder / f"{name}.tex", table.to_latex())
        return table

    def page(self, name: str, content: str) -> None:
        write_whole(self.folder / f"{name}.html", content)

    def figure(self, name: str, figure: "Figure | None", note: str) -> None:
        """The figure must use matplotlib's constrained layout, which makes room for the note. None removes it."""
        if figure is None:
            for kind in ("png", "pdf"):
                (self.folder / f"{name}.{kind}").unlink(missing_ok=True)
            return
        note = textwrap.fill(note, int(figure.get_figwidth() * 17))
        figure.supxlabel(note, fontsize=7, color="0.3", parse_math=False)
        self.folder.mkdir(parents=True, exist_ok=True)
        figure.savefig(self.folder / f"{name}.png", dpi=130)
        figure.savefig(self.folder / f"{name}.pdf", metadata={"CreationDate": None})
