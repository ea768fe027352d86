"""Score a run on any labelled data, overall and class by class. Classes are matched by name."""

import json
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import asdict, astuple, fields

from gcp_train.cli import arguments
from gcp_train.cli.output import print_columns, progress
from gcp_train.results.records import csv_text


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    arguments.add_run(parser)
    add("--data", type=arguments.user_path, metavar="PATH", help="by default, the run's own")
    add("--plot", type=arguments.figure_path, metavar="FILE", help="draw the confusion matrix")
    arguments.add_format(parser, "csv", "json")
    arguments.add_device(parser)


def run(args: Namespace) -> None:
    from gcp_train.inference.classifier import Classifier
    from gcp_train.inference.scoring import ClassScore, open_for_scoring, score

    classifier = Classifier(args.run, arguments.chosen_device(args.device))
    dataset = open_for_scoring(args.run, args.data)
    with progress("Scoring", dataset.validation_size) as advance:
        evaluation = score(classifier, dataset, advance)
    scores, classes = evaluation.scores, evaluation.by_class()
    balanced = sum(each.top1 for each in classes) / len(classes)
    split = "the held-out part" if dataset.holdout else "the validation split"
    if dataset.validation.images is dataset.train.images and not dataset.holdout:
        split = "all"
        print("The data has no validation split, so every image counts.", file=sys.stderr)

    if args.format == "json":
        overall = {"data": str(dataset.path), **asdict(scores), "mean_class_top1": balanced}
        print(json.dumps({**overall, "classes": list(map(asdict, classes))}, indent=2))
    elif args.format == "csv":
        sys.stdout.write(csv_text([[f.name for f in fields(ClassScore)], *map(astuple, classes)]))
    else:
        rows = [
            (each.name, f"{each.images:,}", f"{each.top1:.1f}", each.most_often_taken_for or "")
            for each in classes
        ]
        print_columns([("class", "images", "top-1", "most often taken for"), *rows], right={1, 2})
        print(
            f"\ntop-1 {scores.top1:.2f}%, top-5 {scores.top5:.2f}%, mean over classes "
            f"{balanced:.2f}%, on {scores.images:,} images: {split} of {dataset.path}."
        )
    if args.plot:
        from gcp_train.inference.confusion import plot

        plot(evaluation, args.plot)
