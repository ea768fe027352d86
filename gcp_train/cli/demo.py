"""Run the whole path on this machine, with patches of photographs that need no download."""

import argparse
import shlex
import sys
import tempfile
from pathlib import Path

from gcp_train.cli.arguments import user_path
from gcp_train.cli.submit import submit_here
from gcp_train.cluster.sweep import expand

_NEXT = """\
These figures show that the path works. The task is too small to rank the heads.

  The report with learning curves:  {runs}/report.html
  TensorBoard:                      {tensorboard} --logdir {runs}

With your own images, in my-images/train/CLASS/ and my-images/val/CLASS/:

  {program} prepare my-images data/mine
  {program} submit --data data/mine --out runs/mine --normalizer legendre gap"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=user_path, default=Path("demo"), help="(default: %(default)s)"
    )


def run(args: argparse.Namespace) -> None:
    from gcp_train.data.patches import write_patches
    from gcp_train.data.prepare import prepare
    from gcp_train.data.prepared import MANIFEST

    data, runs = args.out / "data", args.out / "runs"
    if not (data / MANIFEST).exists():
        print(f"Cutting patches from photographs, and writing them to FFCV files in {data}.\n")
        with tempfile.TemporaryDirectory() as scratch:
            write_patches(Path(scratch, "patches"))
            prepare(Path(scratch, "patches"), data)
    sweep = {"recipe": "demo", "normalizer": ["legendre", "gap"], "seeds": [0, 1], "processes": 2}
    submit_here(expand({**sweep, "data": data, "out": runs}, data_root=Path()))

    programs = Path(sys.executable).parent
    paths = {
        "runs": runs,
        "tensorboard": programs / "tensorboard",
        "program": programs / "gcp-train",
    }
    print(_NEXT.format(**{name: shlex.quote(str(path)) for name, path in paths.items()}))
