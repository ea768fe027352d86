"""A CSV file with a path and a label in each row, and optionally a split."""

import csv
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from gcp_train.data.layouts.folders import check_trained, class_name, split_of
from gcp_train.data.samples import ImageFiles, Source
from gcp_train.errors import InputError

# In order of preference.
_HEADINGS = {
    "path": ("path", "filepath", "imagepath", "filepaths", "filename", "file", "image"),
    "label": ("label", "labels", "class", "classname", "category"),
    "split": ("split", "set", "subset", "dataset", "partition"),
}
_MAX_TITLE_LINES = 20


def read(file: Path, validation: bool) -> Source:
    splits: dict[str, list[tuple[str, str]]] = {}
    lines: dict[str, int] = {}
    spellings: dict[str, str] = {}
    for line, row in _rows(file):
        where = f"{file}, line {line}"
        if empty := [column for column, cell in row.items() if not cell]:
            raise InputError(f"{where}: the {empty[0]} is empty. Fill it in, or remove the row.")
        path = os.path.normpath(row["path"].replace("\\", "/"))
        if re.search(r"[\x00-\x1f]", path + row["label"]):
            raise InputError(f"{where}: a cell holds a line break or control character. Remove it.")
        label = class_name(" ".join(row["label"].split()))
        if (split := split_of(row.get("split", "train"))) in (None, "trainval"):
            raise InputError(f"{where}: the split {row['split']!r} is not train, val or test.")
        if lines.setdefault(path, line) != line:
            raise InputError(f"{where}: {path} is on line {lines[path]} too. Keep one row.")
        if (other := spellings.setdefault(_plain(label), label)) != label:
            raise InputError(
                f"{where}: the label {label!r} is spelt {other!r} above. Spell them alike if "
                "they are one class, and tell them apart by more than that if they are two."
            )
        splits.setdefault(str(split), []).append((path, label))
    if "train" not in splits:
        raise InputError(f"{file} lists no training images. Add rows below its header.")

    classes = sorted({label for _, label in splits["train"]})
    index = {name: label for label, name in enumerate(classes)}

    def images(rows: list[tuple[str, str]]) -> ImageFiles:
        check_trained(file, (label for _, label in rows), index)
        # Sorted, so that the order of the rows changes no run.
        pairs = sorted((index[label], path) for path, label in rows)
        return ImageFiles.of(file.parent, ((path, label) for label, path in pairs))

    held = (splits.get("validation") or splits.get("test")) if validation else None
    return Source(file.stem, classes, images(splits["train"]), images(held) if held else None)


def _rows(file: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row below the header that is not blank, with its line number."""
    try:
        with file.open(encoding="utf-8-sig", newline="") as stream:
            line, delimiter, header = _header(file, stream)
            columns = _columns(header)
            reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
            for cells in reader:
                cells = [cell.strip() for cell in cells] + [""] * len(header)
                if any(cells[len(header) :]):
                    raise InputError(
                        f"{file}, line {line + reader.line_num} has more cells than the header. "
                        f"Put quotes around a path or label that holds {delimiter!r}."
                    )
                if any(cells):
                    yield line + reader.line_num, {key: cells[at] for key, at in columns.items()}
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"Cannot read {file} ({error}). Save it as CSV in UTF-8.") from error


def _header(file: Path, lines: Iterator[str]) -> tuple[int, str, list[str]]:
    """Read up to the header, and give its line number, its delimiter and its cells."""
    for number, line in zip(range(1, _MAX_TITLE_LINES + 1), lines, strict=False):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if {"path", "label"} <= _columns(cells).keys():
                return number, delimiter, cells
    raise InputError(f"{file} has no header. Begin it with the line: path,label")


def _columns(header: list[str]) -> dict[str, int]:
    words = ["".join(filter(str.isalpha, cell.lower())) for cell in header]
    return {
        column: words.index(heading)
        for column, headings in _HEADINGS.items()
        for heading in reversed(headings)
        if heading in words
    }


def _plain(label: str) -> str:
    """What is left of a label without the slips of typing and of spreadsheets."""
    return unicodedata.normalize("NFKC", label).casefold().removesuffix(".0").rstrip(".")
