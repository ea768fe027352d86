.PHONY: install demo test lint test-tools
.NOTPARALLEL:

install:
	@scripts/install

demo: install
	.venv/bin/gcp-train demo

# Much of the time goes to starting processes, which takes only one core.
test: lint
	PATH="$$PWD/.venv/bin:$$PATH" pytest -n 2 --dist loadfile --no-loadscope-reorder

lint: test-tools
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
	.venv/bin/hadolint docker/Dockerfile
	.venv/bin/shellcheck .ci/run scripts/install tests/cluster/private-slurm

test-tools:
	@scripts/install --tests
