"""Give the likeliest classes of images, with their probabilities."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from gcp_train.cli import arguments
from gcp_train.cli.output import print_columns, progress
from gcp_train.errors import InputError
from gcp_train.results.records import csv_text

if TYPE_CHECKING:
    from gcp_train.inference.prediction import Prediction


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    arguments.add_run(parser)
    add("images", nargs="+", type=arguments.user_path, metavar="IMAGE", help="files and folders")
    add("--top", type=arguments.positive, default=5, help="classes per image (default: 5)")
    arguments.add_format(parser, "csv", "json")
    arguments.add_device(parser)


def run(args: Namespace) -> None:
    files = [file for path in args.images for file in _files(path)]

    from gcp_train.inference.classifier import Classifier
    from gcp_train.inference.prediction import Prediction, predict

    classifier = Classifier(args.run, arguments.chosen_device(args.device))
    predictions, problems = [], []
    with progress("Classifying", len(files)) as advance:
        for outcome in predict(classifier, files, args.top):
            if isinstance(outcome, Prediction):
                predictions.append(outcome)
            else:
                problems.append(f"gcp-train: {outcome}")
            advance(1)
    _PRINTERS[args.format](predictions)
    if problems:
        sys.exit("\n".join(problems))


def _files(path: Path) -> list[Path]:
    from gcp_train.data.layouts.listing import images_below

    if not path.exists():
        raise InputError(f"There is no file or folder at {path}. Check the path.")
    if not path.is_dir():
        return [path]
    if not (files := [path / name for name in images_below(path)]):
        raise InputError(f"{path} holds no images. Give image files, or a folder with some.")
    return files


def _print_table(predictions: list["Prediction"]) -> None:
    rows = [
        ("" if rank else str(prediction.file), name, f"{probability:.1%}")
        for prediction in predictions
        for rank, (name, probability) in enumerate(prediction.ranking)
    ]
    print_columns([("image", "class", "probability"), *rows], right={2})


def _print_csv(predictions: list["Prediction"]) -> None:
    rows = (
        (str(prediction.file), rank, *answer)
        for prediction in predictions
        for rank, answer in enumerate(prediction.ranking, start=1)
    )
    sys.stdout.write(csv_text([("image", "rank", "class", "probability"), *rows]))


def _print_json(predictions: list["Prediction"]) -> None:
    records = [
        {
            "image": str(prediction.file),
            "classes": [{"name": name, "probability": share} for name, share in prediction.ranking],
        }
        for prediction in predictions
    ]
    print(json.dumps(records, indent=2))


_PRINTERS = {"table": _print_table, "csv": _print_csv, "json": _print_json}
