"""The `gcp-train` command."""

import argparse
import atexit
import gc
import re
import sys
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from importlib import import_module
from typing import NoReturn

from gcp_train.errors import InputError

# The command `bench head` is the module `bench_head`.
COMMANDS = {
    "demo": "run the whole path on photographs that come with the installation",
    "prepare": "write a data set to FFCV files",
    "train": "train one run here; the same command resumes it",
    "submit": "queue one run per seed and setting, then a report",
    "status": "show the state of each run",
    "cancel": "stop the jobs of an experiment",
    "report": "print mean ± std top-1 over seeds",
    "evaluate": "score a run on any data, class by class",
    "predict": "classify images",
    "export": "write a run's model as safetensors, a torch.export program or ONNX",
    "doctor": "check SLURM, GPUs, FFCV and data",
    "fidelity": "measure each normalizer's distance from the matrix log",
    "bench": "measure speed",
}
BENCHMARKS = {
    "head": "time the normalizers beside the published algorithms",
    "step": "time training steps beside average pooling and a plain script",
    "loader": "time the loaders beside ImageFolder",
    "spd": "measure the stability and speed of the SPD classifiers",
}
_FLAG = re.compile(r"^--[\w.-]+")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")

    def parse_strictly(self, argv: list[str]) -> argparse.Namespace:
        """Accepts a flag spelt as in YAML, with underscores, and suggests one for a misspelling."""
        args, unknown = self.parse_known_args([_FLAG.sub(_hyphenated, word) for word in argv])
        if unknown:
            self._refuse(unknown[0].partition("=")[0])
        return args

    def _refuse(self, word: str) -> NoReturn:
        flags = list(self._option_string_actions)
        in_a_section = [flag for flag in flags if flag.endswith(f".{word.lstrip('-')}")]
        close = word.startswith("-") and (in_a_section or get_close_matches(word, flags, n=1))
        self.error(f"Unknown argument {word}" + (f"; the nearest is {close[0]}" if close else ""))


def _hyphenated(flag: re.Match[str]) -> str:
    return flag[0].replace("_", "-")


def main(argv: Sequence[str] | None = None) -> None:
    # Searching the million objects of torch and numba for cycles slows the start, and the exit.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    try:
        _dispatch(list(sys.argv[1:] if argv is None else argv))
    except (InputError, OSError) as error:
        sys.exit(f"gcp-train: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _dispatch(argv: list[str]) -> None:
    # Only the chosen command's module is imported: some of them need torch.
    words = [_choose("gcp-train", COMMANDS, argv[:1])]
    if words == ["bench"]:
        words.append(_choose("gcp-train bench", BENCHMARKS, argv[1:2]))
    command = import_module("gcp_train.cli." + "_".join(words))
    parser = Parser(
        " ".join(["gcp-train", *words]), description=command.__doc__, allow_abbrev=False
    )
    command.add_arguments(parser)
    command.run(parser.parse_strictly(argv[len(words) :]))


def _choose(program: str, commands: Mapping[str, str], argv: list[str]) -> str:
    parser = Parser(program)
    choices = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in commands.items():
        choices.add_parser(name, help=summary)
    return parser.parse_args(argv or ["--help"]).command
