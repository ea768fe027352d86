"""Each group's difference in top-1 to a baseline, with Welch's confidence interval."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from gcp_train.errors import InputError, suggestion
from gcp_train.results.groups import Group
from gcp_train.results.layout import Column, Row


@dataclass(frozen=True)
class Difference:
    baseline: Row
    mean: float | None
    """None for the baseline itself."""
    interval: tuple[float, float] | None


def differences(columns: Sequence[Column], name: str) -> dict[Group, Difference]:
    """Compare within each column. `name` is a normalizer, or more of a row's label."""
    terms = _words(name)
    rows = {row: None for column in columns for row in column.groups}
    named = {row for row in rows if terms and terms <= _words(str(row))}
    if not named:
        raise InputError(f"No row is named {name!r}. {suggestion(name, map(str, rows))}")

    found = {}
    for column in columns:
        candidates = [row for row in column.groups if row in named]
        for row, group in column.groups.items():
            if not (baseline := _baseline_of(row, candidates, name)):
                continue
            ours, theirs = group.values("top1"), column.groups[baseline].values("top1")
            if row == baseline:
                found[group] = Difference(baseline, None, None)
            elif ours and theirs:
                mean = statistics.fmean(ours) - statistics.fmean(theirs)
                margin = welch_margin(ours, theirs)
                interval = None if margin is None else (mean - margin, mean + margin)
                found[group] = Difference(baseline, mean, interval)
    return found


def welch_margin(ours: Sequence[float], theirs: Sequence[float]) -> float | None:
    """Half the width of the 95% interval for the difference of two means.

    None where the seeds say nothing of the spread: one on a side, or ties on both.
    """
    from scipy.special import stdtrit  # slow to import, and most reports have no baseline

    if min(len(ours), len(theirs)) < 2:
        return None
    a, b = (statistics.variance(sample) / len(sample) for sample in (ours, theirs))
    if a + b == 0:
        return None
    freedom = (a + b) ** 2 / (a**2 / (len(ours) - 1) + b**2 / (len(theirs) - 1))
    return float(stdtrit(freedom, 0.975)) * math.sqrt(a + b)


def _baseline_of(row: Row, candidates: list[Row], name: str) -> Row | None:
    """The only candidate, or else the one that was trained with the same settings."""
    if len(candidates) > 1:
        candidates = [candidate for candidate in candidates if candidate.rest == row.rest]
    if len(candidates) > 1:
        choices = " or ".join(repr(", ".join(candidate.head)) for candidate in candidates)
        raise InputError(f"The baseline {name!r} fits several rows. Give {choices}.")
    return candidates[0] if candidates else None


def _words(label: str) -> set[str]:
    return set(label.lower().replace(",", " ").split())
