"""The run folder: the only interface between training and everything else."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from gcp_train.errors import InputError
from gcp_train.files import write_text

FORMAT = 1

Record = dict[str, Any]


@dataclass(frozen=True)
class RunFolder:
    """Reads and writes one run's files. `docs/training.md` describes them."""

    path: Path

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.pt"

    @property
    def previous_checkpoint(self) -> Path:
        return self.path / "checkpoint.previous.pt"

    @property
    def model(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def lock(self) -> Path:
        """Held for as long as a job trains here."""
        return self.path / ".lock"

    def log(self, rank: int) -> Path:
        return self.path / "logs" / f"rank-{rank}.log"

    def config(self) -> Record | None:
        """Every resolved setting, and under `inputs` what they pointed at."""
        return self._read("config.yaml")

    def write_config(self, config: Mapping[str, Any]) -> None:
        text = yaml.safe_dump({"format": FORMAT, **config}, sort_keys=False, allow_unicode=True)
        write_text(self.path / "config.yaml", text)

    def read(self, name: str) -> Record | None:
        """`result`, `progress`, `job` or `environment`, if it has been written."""
        return self._read(f"{name}.json")

    def write(self, name: str, record: Mapping[str, Any]) -> None:
        text = json.dumps({"format": FORMAT, **record}, indent=2)
        write_text(self.path / f"{name}.json", text + "\n")

    def remove(self, name: str) -> None:
        (self.path / f"{name}.json").unlink(missing_ok=True)

    def metrics(self) -> list[Record]:
        """One record per finished epoch."""
        return self._read("metrics.jsonl") or []

    def write_metrics(self, epochs: Sequence[Mapping[str, Any]]) -> None:
        lines = (json.dumps({"format": FORMAT, **epoch}) + "\n" for epoch in epochs)
        write_text(self.path / "metrics.jsonl", "".join(lines))

    def _read(self, name: str) -> Any:
        file = self.path / name
        try:
            content = _PARSERS[file.suffix](file.read_text(encoding="utf-8"))
            records = content if isinstance(content, list) else [content]
            newest = max((record["format"] for record in records), default=FORMAT)
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError, yaml.YAMLError) as error:
            raise InputError(
                f"{file} is damaged, or gcp-train did not write it. Restore or remove it."
            ) from error
        if newest > FORMAT:
            raise InputError(f"{file} has format {newest}. Upgrade gcp-train to read it.")
        return content


_PARSERS: dict[str, Any] = {
    ".yaml": lambda text: yaml.load(text, yaml.CSafeLoader),
    ".json": json.loads,
    ".jsonl": lambda text: [json.loads(line) for line in text.splitlines()],
}


def find_runs(root: Path) -> list[RunFolder]:
    """Every run at or below `root`, in order of path."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. Give the --out of `train` or `submit`.")
    if not (runs := list(runs_below(root))):
        raise InputError(f"{root} holds no runs. Give the --out of `train` or `submit`.")
    return runs


def runs_below(folder: Path) -> Iterator[RunFolder]:
    if (folder / "config.yaml").is_file():
        yield RunFolder(folder)
        return
    for child in sorted(folder.iterdir()):
        if child.is_dir() and not child.name.startswith("."):
            yield from runs_below(child)
