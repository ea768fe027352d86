"""Arguments that several commands take."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import TYPE_CHECKING

from gcp_train.errors import InputError

if TYPE_CHECKING:
    import torch


def user_path(text: str) -> Path:
    return Path(text).expanduser()


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def figure_path(text: str) -> Path:
    path = user_path(text)
    if path.suffix.lower() not in (".png", ".svg", ".pdf") or not path.parent.is_dir():
        raise ArgumentTypeError(f"{text!r} must be a .png, .svg or .pdf in a folder that exists")
    return path


def add_run(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=user_path, metavar="RUN", help="a run, or its safetensors file")


def add_format(parser: ArgumentParser, *others: str) -> None:
    parser.add_argument("--format", type=str.lower, choices=["table", *others], default="table")


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", type=str.lower, choices=["auto", "cpu", "cuda"], default="auto")


def chosen_device(name: str) -> "torch.device":
    import torch

    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("torch sees no GPU. Run on a GPU node, or pass --device cpu.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")
