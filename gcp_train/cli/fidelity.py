"""Measure each log normalizer's distance from log(A + ε·tr(A)·I), on your images and network."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from gcp_train.cli.arguments import (
    add_device,
    add_format,
    chosen_device,
    figure_path,
    positive,
    user_path,
)
from gcp_train.cli.output import print_columns
from gcp_train.errors import InputError
from gcp_train.settings.heads import HEADS, head_name, head_options

if TYPE_CHECKING:
    from gcp_train.bench.fidelity import Fidelity
    from gcp_train.model.network import Network
    from gcp_train.model.pooling import CovariancePooling


def add_arguments(parser: ArgumentParser) -> None:
    add, either = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add(
        "--data",
        type=user_path,
        required=True,
        help="a prepared folder, or images in a known layout",
    )
    either("--run", type=user_path, help="a trained run, or its exported file")
    either("--backbone", default="resnet50.tv_in1k", help="pretrained, under a random reduction")
    add("--image-size", type=positive, help="with --backbone; 256 by default")
    add("--images", type=positive, default=300, help="validation images to use; 300 by default")
    add("--normalizer", nargs="+", help="by default, all that stand for the log")
    add("--degree", nargs="+", type=int, default=[None], help="8 by default")
    add("--eps", type=float, help="the ridge of the exact log, cascade and mln; 1e-3 by default")
    add_device(parser)
    add_format(parser, "json")
    add("--plot", type=figure_path, metavar="FILE", help="draw each function over the spectrum")


def run(args: Namespace) -> None:
    import numpy as np
    from rich.console import Console
    from rich.progress import track

    from gcp_train.bench.fidelity import feature_maps, measure
    from gcp_train.bench.fidelity_plot import plot
    from gcp_train.data.dataset import open_dataset

    eps = head_options("mln", {"eps": args.eps})["eps"]
    heads, device = _heads(args), chosen_device(args.device)
    dataset, network = open_dataset(args.data), _network(args)
    if args.run:
        heads |= _trained_head(network)
    maps = feature_maps(network, dataset, args.images, device)
    console = Console(stderr=True)
    fidelity = measure(
        track(maps, "Measuring", console=console, transient=True, disable=not console.is_terminal),
        heads,
        eps,
    )
    summary = {
        "format": 1,
        "backbone": network.architecture.backbone,
        "image_size": network.image_size,
        "images": len(fidelity.spectra),
        "eps": eps,
        "largest_eigenvalue_mean": float(fidelity.spectra[:, -1].mean()),
        "share_below_eps": float(np.mean(fidelity.spectra < eps)),
        "errors": _percentages(fidelity),
    }
    if args.format == "json":
        print(json.dumps(summary, indent=2))
    else:
        _print_table(summary)
    if args.plot:
        plot(fidelity, heads, eps, args.plot)


def _heads(args: Namespace) -> dict[str, CovariancePooling]:
    from gcp_train.bench.fidelity import stands_for_log
    from gcp_train.model.pooling import CovariancePooling

    heads = {}
    for name in map(head_name, args.normalizer or filter(stands_for_log, HEADS)):
        if not stands_for_log(name):
            raise InputError(f"{name} does not approximate the log. Leave it out of --normalizer.")
        for degree in args.degree:
            options = head_options(name, {"degree": degree, "eps": args.eps})
            heads[f"{name} {options.get('degree', '')}".strip()] = CovariancePooling(
                name, **options
            )
    return heads


def _trained_head(network: Network) -> dict[str, CovariancePooling]:
    from gcp_train.bench.fidelity import stands_for_log

    head = network.pooling
    return {f"{head.name}, as trained": head} if stands_for_log(head.name, **head.options) else {}


def _network(args: Namespace) -> Network:
    import torch

    from gcp_train.model.network import create_model
    from gcp_train.model.saved import load_model

    if not args.run:
        torch.manual_seed(0)
        return create_model(args.backbone, num_classes=1, image_size=args.image_size or 256)
    if args.image_size:
        raise InputError("A run is measured at the size it was trained at. Leave out --image-size.")
    return load_model(args.run)


def _percentages(fidelity: Fidelity) -> list[dict]:
    return [
        {
            "normalizer": label,
            "mean_percent": 100 * float(errors.mean()),
            "std_percent": 100 * float(errors.std(ddof=1)) if len(errors) > 1 else None,
            "max_percent": 100 * float(errors.max()),
        }
        for label, errors in fidelity.errors.items()
    ]


def _print_table(summary: dict) -> None:
    rows = [["normalizer", "mean %", "std %", "largest %"]]
    for row in summary["errors"]:
        label, *values = row.values()
        rows.append([label, *("" if value is None else f"{value:.3g}" for value in values)])
    print(
        "Relative Frobenius error against log(A + {eps:g}·tr(A)·I), over {images} images through "
        "{backbone} at {image_size} px".format_map(summary)
    )
    print_columns(rows, right={1, 2, 3})
    print(
        "The largest eigenvalue is {largest_eigenvalue_mean:.2f} of the trace on average, and "
        "{share_below_eps:.0%} of the eigenvalues are below the ridge.".format_map(summary)
    )
