"""Which code this is."""

import json
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

PACKAGE = Path(__file__).parent
# A snapshot of the code has no checkout to ask, so it carries the answer.
STAMP = "version.json"


def code_version() -> dict[str, str | None]:
    """The release, and the commit if the code lies in a checkout."""
    if (PACKAGE / STAMP).exists():
        return json.loads((PACKAGE / STAMP).read_text())
    commit = None
    if (PACKAGE.parent / ".git").exists() and shutil.which("git"):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=12"]
        described = subprocess.run(command, cwd=PACKAGE, capture_output=True, text=True)
        commit = described.stdout.strip() or None
    return {"version": metadata.version("gcp-train"), "commit": commit}
