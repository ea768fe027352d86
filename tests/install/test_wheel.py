"""The package as it is installed outside the checkout, and the manual's examples run on it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

ROOT = Path(__file__).parents[2]


def run(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(*words):
    run(sys.executable, "-m", "pip", *words, "--no-deps")


def files(folder):
    found = (path for path in (folder / "gcp_train").rglob("*") if path.is_file())
    return {p.relative_to(folder): p.read_bytes() for p in found if "__pycache__" not in p.parts}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder into which a wheel was installed."""
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", "--wheel-dir", folder, ROOT)
    pip("install", "--target", folder / "site", *folder.glob("*.whl"))
    return folder / "site"


@pytest.fixture(scope="module")
def shell(site, tmp_path_factory):
    """Runs a script, with that installation, in a folder where the demo has run."""
    home = tmp_path_factory.mktemp("home")
    path = os.pathsep.join(
        [str(site / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    variables = {**os.environ, "PYTHONPATH": str(site), "PATH": path}

    def bash(script):
        return run("bash", "-euc", script, cwd=home, env=variables)

    bash.home = home
    assert str(site) in bash("python -c 'import gcp_train; print(gcp_train.__file__)'")
    bash.demo = bash("gcp-train demo")
    return bash


def test_the_demo_learns_and_says_what_comes_next(shell):
    means = re.findall(r"\| (?:gap|legendre) +\| ([\d.]+) ± ", shell.demo)
    assert [float(mean) > 50 for mean in means] == [True, True]
    assert "--logdir demo/runs" in shell.demo
    assert (shell.home / "demo" / "runs" / "report.html").exists()


def test_a_git_url_installs_the_same_files(site, tmp_path):
    source = tmp_path / "source"
    litter = shutil.ignore_patterns("__pycache__")
    for name in "gcp_train", "configs":
        shutil.copytree(ROOT / name, source / name, ignore=litter)
    for name in "pyproject.toml", "README.md", "LICENSE", ".gitignore":
        shutil.copy(ROOT / name, source)
    commit = "git -c user.name=test -c user.email=test@localhost commit -qm All"
    run("bash", "-ec", f"git init -q; git add .; {commit}", cwd=source)
    pip("install", "--target", tmp_path / "site", f"git+{source.as_uri()}")
    assert files(tmp_path / "site") == files(site)
    assert Path("gcp_train/configs/recipes/paper-cub.yaml") in files(site)


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def test_the_manual_uses_the_demos_model(shell, patches):
    for split in "train", "val":
        for name in "cat", "rocket":
            shutil.copytree(patches / split / name, shell.home / "my-images" / split / name)
    Image.open(min((patches / "val" / "cat").iterdir())).save(shell.home / "cat.jpg", quality=95)
    assert "Loaded: backbone, reduction." in shell("".join(blocks("using-a-model.md", "sh")))

    code = blocks("using-a-model.md", "python") + blocks("training.md", "python")
    (shell.home / "manual.py").write_text("".join(code))
    from_onnx, from_torch, *_, trained = shell("python manual.py").splitlines()
    assert from_onnx == from_torch
    assert trained.startswith("finished")
