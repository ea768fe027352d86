"""The manual says what the code does. install/test_wheel.py runs its examples."""

import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest

from gcp_train import Settings, from_recipe
from gcp_train.cli.main import COMMANDS, Parser
from gcp_train.cluster.sweep import read_sweep
from gcp_train.settings.documents import fields
from gcp_train.settings.profile import read_profile

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def test_every_command_line_parses():
    text = "\n".join(page.read_text() for page in PAGES).replace("\\\n", "")
    lines = re.findall(r"^ *gcp-train (.+)", text, re.MULTILINE)
    assert len(lines) > 20
    for line in lines:
        words = shlex.split(line, comments=True)
        if words[0] in COMMANDS:  # and not a sentence that starts with the name
            count = 2 if words[0] == "bench" else 1
            parser = Parser(line, allow_abbrev=False)
            import_module("gcp_train.cli." + "_".join(words[:count])).add_arguments(parser)
            parser.parse_strictly(words[count:])


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", file.read_text().lower(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w-]", "", h.replace(" ", "-")) for h in headings}


def test_every_setting_is_explained():
    manual = "".join(page.read_text() for page in PAGES).replace("-", "_")
    names = (name.removeprefix("head.") for name, _ in fields(Settings))
    assert [name for name in names if not re.search(rf"[`_.]{name}[` ]", manual)] == []


def test_the_yaml_examples_load(tmp_path):
    readers = {
        "training.md": [from_recipe],
        "clusters.md": [read_sweep, read_profile, read_profile],
    }
    for page, each in readers.items():
        examples = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
        for read, example in zip(each, examples, strict=True):
            (tmp_path / "example.yaml").write_text(example)
            assert read(str(tmp_path / "example.yaml"))
