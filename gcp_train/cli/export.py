"""Write a run's model as .safetensors, as a torch.export program (.pt2), or as .onnx."""

from argparse import ArgumentParser, Namespace

from gcp_train.cli.arguments import add_run, user_path


def add_arguments(parser: ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("file", type=user_path, metavar="FILE", help="its suffix decides the form")


def run(args: Namespace) -> None:
    from gcp_train.inference.export import export

    export(args.run, args.file)
    print(f"Wrote {args.file} ({args.file.stat().st_size / 1e6:,.1f} MB).")
