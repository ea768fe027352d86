"""Reports by format."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gcp_train.files import locked, write_text
from gcp_train.results.markup import latex, markdown
from gcp_train.results.records import as_csv, as_json
from gcp_train.results.summary import Summary, summarize


class Format(NamedTuple):
    suffix: str
    render: Callable[[Summary], str]


def _html(summary: Summary) -> str:
    from gcp_train.results.page import html  # the other formats start without NumPy

    return html(summary)


FORMATS = {
    "markdown": Format(".md", markdown),
    "csv": Format(".csv", as_csv),
    "json": Format(".json", as_json),
    "latex": Format(".tex", latex),
    "html": Format(".html", _html),
}


def write_reports(out: Path) -> str:
    """Write `report.*` in every format into `out`, and return the Markdown."""
    # The runs are read under the lock too, so that the last job to write has the newest results.
    with locked(out / ".report.lock", f"Another job keeps writing to {out}. Try again.", 120):
        summary = summarize(out)
        for suffix, render in FORMATS.values():
            write_text(out / f"report{suffix}", render(summary))
    return markdown(summary)
