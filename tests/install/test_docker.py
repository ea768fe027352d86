import re
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "docker/Dockerfile").read_text()
SERVICES = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]


def test_the_image_is_installed_by_the_script_that_ci_runs():
    folder = re.search(r"^COPY \. (\S+)$", DOCKERFILE, re.MULTILINE)[1]
    assert re.search(rf"^RUN .*{folder}/scripts/install\b", DOCKERFILE, re.MULTILINE)
    assert f"ENV PATH={folder}/.venv/bin:$PATH" in DOCKERFILE
    assert "scripts/install" in (ROOT / ".ci/run").read_text()


def test_the_image_runs_as_a_user():
    assert re.findall(r"^USER (.*)", DOCKERFILE, re.MULTILINE) == ["$USER_ID"]
    assert "ARG USER_ID=1000" in DOCKERFILE
    assert not any("user" in service or "privileged" in service for service in SERVICES.values())


def test_the_build_context_has_what_the_install_reads_and_no_data():
    patterns = (ROOT / ".dockerignore").read_text().splitlines()
    kept = {pattern[1:] for pattern in patterns if pattern.startswith("!")}
    assert "*" in patterns
    assert kept >= {"pyproject.toml", "README.md", "configs", "gcp_train", "scripts"}
    assert not kept & {"data", "runs", ".venv", ".git"}


def test_compose_builds_that_image():
    build = SERVICES["train"]["build"]
    dockerfile = ROOT / "docker" / build["context"] / build["dockerfile"]
    assert dockerfile.read_text() == DOCKERFILE


def test_only_tensorboard_is_published_and_only_on_loopback():
    ports = {name: service.get("ports", []) for name, service in SERVICES.items()}
    assert ports == {"train": [], "tensorboard": ["127.0.0.1:6006:6006"]}
    assert not any("network_mode" in service for service in SERVICES.values())
