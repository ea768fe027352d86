import subprocess
import sys

import pytest

from gcp_train.cli.main import BENCHMARKS, COMMANDS

WITHOUT_TORCH = """
import sys
sys.modules["torch"] = None
from gcp_train.cli.main import main
main()
"""


@pytest.mark.parametrize(
    "words", [*sorted(COMMANDS.keys() - {"bench"}), *(f"bench {name}" for name in BENCHMARKS)]
)
def test_every_command_explains_itself(command, words):
    assert f"usage: gcp-train {words}" in command(*words.split(), "--help").out


@pytest.mark.parametrize("words", ["--help", "submit --help", "status .", "report .", "cancel ."])
def test_a_login_node_needs_no_torch(finished, words):
    program = sys.executable, "-c", WITHOUT_TORCH, *words.split()
    assert subprocess.run(program, cwd=finished, check=True, capture_output=True).stdout


def test_an_unknown_command_lists_the_known(command):
    assert "'train'" in command("trian", code=1).error
