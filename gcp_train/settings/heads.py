"""The heads by name: where each is defined, and the options that it reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gcp_train.errors import InputError, suggestion

# The type and meaning of each option. All but `degree` are set as `--head.NAME`.
OPTIONS: dict[str, tuple[Any, str]] = {
    "degree": (int, "Degree of the polynomial."),
    "eps": (float, "Ridge, as a share of the trace."),
    "theta": (float, "Exponent of the Cholesky geometry."),
    "blocks": (str, "SPD blocks between the covariance and the classifier."),
}


@dataclass(frozen=True)
class Head:
    path: str
    defaults: dict[str, Any] = field(default_factory=dict)


HEADS = {
    "legendre": Head("gcp_train.normalizers.families:legendre", {"degree": 8}),
    "gap": Head("gcp_train.model.pooling:AveragePooling"),
}


def head_name(name: str) -> str:
    """The registered spelling of `name`."""
    if name.lower() not in HEADS:
        raise InputError(f"Unknown normalizer {name!r}. {suggestion(name.lower(), HEADS)}")
    return name.lower()


def head_options(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that the head reads, checked and with defaults filled in. It ignores the rest."""
    defaults = HEADS[head_name(name)].defaults
    return {key: value if given.get(key) is None else given[key] for key, value in defaults.items()}
