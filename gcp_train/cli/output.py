"""What several commands print."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from functools import partial


def print_columns(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> None:
    """Plain text, which stays whole in a pipe. The columns in `right` are aligned that way."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    align = [str.rjust if column in right else str.ljust for column in range(len(widths))]
    cells = (zip(align, row, widths, strict=True) for row in rows)
    lines = ("  ".join(pad(cell, width) for pad, cell, width in row).rstrip() for row in cells)
    print("\n".join(lines), flush=True)


@contextmanager
def progress(activity: str, total: int) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, apart from the results. The function yielded advances it."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        yield partial(bar.advance, bar.add_task(activity, total=total))
