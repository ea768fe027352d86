import csv
import io
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from gcp_train.results.report import write_reports

AWKWARD = '=Vögel\'s "A&B" $5 50% #1 <script>x</script> [a](b) *c* _d_ `e` f|g \\h {i} ~^,--'


class Page(HTMLParser):
    """The texts and tags of a page, as a browser would take them."""

    def __init__(self, html):
        super().__init__()
        self.texts, self.tags = [], []
        self.feed(html)

    def handle_data(self, data):
        self.texts.append(data)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))


@pytest.fixture
def awkward_runs(add_run):
    add_run(70.0, backbone="net", data=AWKWARD)
    add_run(80.0, backbone="net", data="cars")
    add_run("failed", "a&b %$'", backbone="net", data="cars", seed=1, cause=f"θ\n\\end {AWKWARD}")


def test_names_stay_text_in_markdown(awkward_runs, report):
    texts = Page(MarkdownIt("js-default", {"html": True}).render(report())).texts
    assert f"net / {AWKWARD}" in texts
    assert f"Failed: a&b %$' (seed 1): θ \\end {AWKWARD}" in texts


def test_names_stay_text_in_html_and_the_page_fetches_nothing(awkward_runs, report):
    html = report("--format", "html")
    assert AWKWARD in Page(html).texts
    assert "script" not in dict(Page(html).tags)
    assert not re.search(r"https?:|src=|url\(|@import", html)


def test_names_stay_text_in_csv(awkward_runs, report):
    rows = csv.DictReader(io.StringIO(report("--format", "csv")))
    assert [(row["data"], row["top1_mean"], row["failed"]) for row in rows] == [
        ("'" + AWKWARD, "70.0", "0"),
        ("cars", "80.0", "1"),
    ]


def test_latex_escapes_names_and_spans_each_backbone(awkward_runs, report):
    text = report("--format", "latex")
    assert r"A\&B\texttt{\char34} \$5 50\% \#1 \textless{}script" in text
    assert r"\textbackslash{}h \{i\}" in text
    assert r"\multicolumn{2}{c}{net}" in text
    assert all(
        line.startswith("%") for line in text.splitlines() if "θ" in line or "\\end " in line
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(awkward_runs, report, tmp_path):
    report("--out", tmp_path / "table.tex", "--baseline", "legendre")
    document = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}"
    (tmp_path / "paper.tex").write_text(document + r"\end{document}")
    subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, check=True)


def test_a_folder_name_that_is_not_utf_8(add_run, tmp_path):
    name = os.fsdecode(b"caf\xe9")
    add_run("failed", name, cause=f"{name} is full")
    assert "Failed: caf? (seed 0): caf? is full" in write_reports(tmp_path)


def test_the_suffix_chooses_the_format(add_run, report, tmp_path):
    add_run(70.0)
    assert report("--out", tmp_path / "new" / "table.json") == ""
    assert json.loads((tmp_path / "new" / "table.json").read_text())[0]["top1_mean"] == 70
    with pytest.raises(SystemExit, match="Give --format"):
        report("--out", tmp_path / "table.xlsx")


def test_jobs_may_write_the_reports_at_once(add_run, report, tmp_path):
    add_run(70.0)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_reports, [tmp_path] * 8)) == {report()}
    suffixes = {"markdown": "md", "csv": "csv", "json": "json", "latex": "tex", "html": "html"}
    for form, suffix in suffixes.items():
        assert (tmp_path / f"report.{suffix}").read_bytes().decode() == report("--format", form)


def test_the_command_starts_without_heavy_libraries(add_run, tmp_path):
    add_run(70.0)
    command = [sys.executable, "-X", "importtime", "-m", "gcp_train", "report", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "70.00" in done.stdout
    assert not re.search(r"\| +(torch|scipy|numpy|matplotlib)$", done.stderr, re.MULTILINE)
