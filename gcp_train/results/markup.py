"""The tables in Markdown and LaTeX."""

import re
import unicodedata

from gcp_train.results.summary import Summary
from gcp_train.results.tables import Table, notes, tables

# An underscore inside a word means nothing to Markdown, and backbones have many.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")
_LATEX_SPECIAL = str.maketrans(
    {
        **{character: "\\" + character for character in "#$%&_{}"},
        # A preceding \\ or rule would take these for its options.
        **{character: "{" + character + "}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "'": r"\textquotesingle{}",
        "`": r"\textasciigrave{}",
        "±": r"$\pm$",
        "−": "$-$",
        "–": "--",
    }
)


def markdown(summary: Summary) -> str:
    blocks = [_markdown_table(table) for table in tables(summary)]
    if lines := notes(summary):
        blocks.append("\n".join(f"- {_markdown_text(line)}" for line in lines))
    return "\n\n".join(blocks) + "\n"


def latex(summary: Summary) -> str:
    """Floats to `\\input`. The notes quote logs, which TeX may not set, so they are comments."""
    comments = [r"Needs \usepackage{booktabs}.", *notes(summary)]
    blocks = ["\n".join(f"% {_one_line(comment)}" for comment in comments)]
    return "\n\n".join(blocks + [_latex_table(table) for table in tables(summary)]) + "\n"


def _markdown_table(table: Table) -> str:
    header = ["Normalizer", *(" / ".join(filter(None, heading)) for heading in table.header)]
    rows = [[_markdown_text(cell) for cell in row] for row in (header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = ("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)
    return "\n".join([_markdown_text(table.caption), "", *lines])


def _latex_table(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return " & ".join(map(_latex_text, cells)) + r" \\"

    spans, rules, start = "", "", 2
    for backbone, width in table.spans:
        spans += rf" & \multicolumn{{{width}}}{{c}}{{{_latex_text(backbone)}}}"
        rules += rf"\cmidrule(lr){{{start}-{start + width - 1}}}"
        start += width
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_latex_text(table.caption)}}}",
        rf"\begin{{tabular}}{{l{'c' * len(table.header)}}}",
        r"\toprule",
        *([spans + r" \\", rules] if spans else []),
        line(["Normalizer", *(heading for _, heading in table.header)]),
        r"\midrule",
        *map(line, table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines)


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", _one_line(text))


def _latex_text(text: str) -> str:
    # Accents typed on macOS come as separate marks, which pdfLaTeX lacks.
    composed = unicodedata.normalize("NFC", _one_line(text))
    return re.sub("-(?=-)", "-{}", composed).translate(_LATEX_SPECIAL)


def _one_line(text: str) -> str:
    return re.sub(r"[\s\x00-\x1f\x7f]+", " ", text).strip()
