.PHONY: install demo test lint test-tools
.NOTPARALLEL:

install:
	@scripts/install

demo: install
	.venv/bin/gcp-train demo

test: lint
	PATH="$$PWD/.venv/bin:$$PATH" pytest

lint: test-tools
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
	.venv/bin/hadolint docker/Dockerfile
	.venv/bin/shellcheck .ci/run scripts/install tests/cluster/private-slurm

test-tools:
	@scripts/install --tests
