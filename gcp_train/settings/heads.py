"""The heads by name: where each is defined, and the options that it reads."""

import inspect
import math
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module, invalidate_caches
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from gcp_train.errors import InputError, suggestion

MAX_DEGREE = 32

# The type and meaning of each option. All but `degree` are set as `--head.NAME`.
OPTIONS: dict[str, tuple[Any, str]] = {
    "degree": (int, "Degree of the polynomial."),
    "eps": (float, "Ridge, as a share of the trace."),
    "interval": (tuple[float, float], "Where chebyshev expands the log."),
    "alpha": (float, "α of the laguerre or jacobi weight."),
    "beta": (float, "β of the jacobi weight."),
    "sigma": (float, "Width of the hermite weight."),
    "power": (float, "Exponent of mpn, or of the trace for a normalizer of your own."),
    "iterations": (int, "Newton-Schulz steps of isqrt."),
    "theta": (float, "Exponent of the Cholesky geometry."),
    "blocks": (str, "SPD blocks between the covariance and the classifier."),
}

Rule = tuple[Callable[[Any], bool], str]


def _between(low: float, high: float) -> Rule:
    return lambda value: low <= value <= high, f"between {low:g} and {high:g}"


_RULES: dict[str, Rule] = {
    "degree": _between(1, MAX_DEGREE),
    "eps": _between(1e-12, 1),
    # The spectrum reaches 1, and a polynomial explodes beyond its interval.
    "interval": (lambda ends: 0 <= ends[0] < 1 <= ends[1], "a and b with 0 ≤ a < 1 ≤ b"),
    "alpha": (lambda alpha: -1 < alpha <= 100, "above -1 and at most 100"),
    "beta": (lambda beta: -1 < beta <= 100, "above -1 and at most 100"),
    "sigma": _between(0.5, 100),
    "power": _between(-1, 1),
    "iterations": _between(1, 10),
    "theta": (lambda theta: theta != 0, "other than 0"),
}


@dataclass(frozen=True, eq=False)
class Head:
    """`path` leads to a function of the options that returns a Normalizer. For a head that is no
    matrix function it also takes `channels`, and returns a module from (B, d, N) to (B, features).
    """

    path: str
    defaults: dict[str, Any] = field(default_factory=dict)
    rules: dict[str, Rule] = field(default_factory=dict)
    matrix_function: bool = True
    lr_factor: float = 30.0  # of the new layers, as chosen in the study in docs/results.md
    definition: Any = None  # a user's scalar function or coefficients

    def factory(self) -> Callable[..., Any]:
        module, name = self.path.split(":")
        build = getattr(import_module(module), name)
        return build if self.definition is None else partial(build, self.definition)


_FAMILY = "gcp_train.normalizers.families:"
_BASELINE = "gcp_train.normalizers.baselines:"
_POOLING = "gcp_train.model.pooling_heads:"
_SPD = "gcp_train.spd.head:"
_EVEN: Rule = (lambda degree: degree % 2 == 0, "even")
# A weight that ignores x near 1 lets the polynomial explode there.
_MILD: Rule = (lambda alpha: alpha <= 2, "at most 2")
_NONZERO: Rule = (lambda power: power != 0, "other than 0 (which is mln)")
_CHOLESKY = {"eps": 1e-3, "blocks": ""}
# A smaller ridge is lost to float32's rounding, and the factorization fails.
_FACTORABLE = {"eps": _between(1e-6, 1)}

HEADS = {
    "taylor": Head(_FAMILY + "taylor", {"degree": 8}),
    "pade": Head(_FAMILY + "pade", {"degree": 8}, {"degree": _EVEN}),
    "legendre": Head(_FAMILY + "legendre", {"degree": 8}),
    "chebyshev": Head(_FAMILY + "chebyshev", {"degree": 8, "interval": (0.0, 1.0)}),
    "laguerre": Head(_FAMILY + "laguerre", {"degree": 8, "alpha": 0.0}),
    "jacobi": Head(_FAMILY + "jacobi", {"degree": 8, "alpha": 0.0, "beta": -0.5}, {"alpha": _MILD}),
    "hermite": Head(_FAMILY + "hermite", {"degree": 8, "sigma": 1.0}),
    # Below 1e-6, the rounding of a float32 covariance outweighs the ridge and the steps diverge.
    "cascade": Head(
        "gcp_train.normalizers.cascade:cascade", {"eps": 1e-3}, {"eps": _between(1e-6, 0.1)}
    ),
    "mln": Head(_BASELINE + "mln", {"eps": 1e-3}),
    "mpn": Head(_BASELINE + "mpn", {"eps": 1e-6, "power": 0.5}, {"power": _NONZERO}),
    "isqrt": Head(_BASELINE + "isqrt", {"iterations": 5}),
    "mta": Head(_BASELINE + "mta"),
    "mpa": Head(_BASELINE + "mpa"),
    "none": Head(_BASELINE + "none"),
    "dropcov": Head(_POOLING + "DropCov", matrix_function=False),
    "gap": Head(_POOLING + "AveragePooling", matrix_function=False, lr_factor=300.0),
    "pcm": Head(_SPD + "pcm", {"theta": 0.5, **_CHOLESKY}, _FACTORABLE, matrix_function=False),
    "bwcm": Head(_SPD + "bwcm", {"theta": 0.5, **_CHOLESKY}, _FACTORABLE, matrix_function=False),
    "lcm": Head(_SPD + "lcm", _CHOLESKY, _FACTORABLE, matrix_function=False),
}

# Users' heads, by MODULE:NAME: the name under which a job or a saved model finds them again.
_OWN: dict[str, Head] = {}


def register_normalizer(
    name: str, definition: Callable[[Any], Any] | Sequence[float], **defaults: Any
) -> None:
    """Make a normalizer of a scalar function on [0, 1], or of the coefficients of 1, x, x², ...

    A function is expanded in Chebyshev polynomials up to `degree`. With ρ the trace of A, the
    result is ρ^power·f(A/ρ), or log(ρ)·I + f(A/ρ) for the power 0. By default `power` is p if f is
    c·x^p, and 0 otherwise. Other processes know the normalizer as MODULE:NAME, where MODULE is the
    one that makes this call.
    """
    if not name.isidentifier() or name.lower() in HEADS:
        raise InputError(f"Cannot register {name!r}. Choose an identifier that is not built in.")
    head = _own_head(name, definition)
    head.defaults.update(_options(name, head, _known(name, head, defaults)))
    _OWN[f"{inspect.stack(0)[1].frame.f_globals['__name__']}:{name}"] = head


def head_name(name: str) -> str:
    """The registered spelling of `name`: lower case if built in, else MODULE:NAME."""
    if name.lower() in HEADS:
        return name.lower()
    if ":" in name:
        if name not in _OWN:
            _import_own(name)
        return name
    own = {path.split(":")[1].lower(): path for path in _OWN}
    if name.lower() not in own:
        raise InputError(f"Unknown normalizer {name!r}. {suggestion(name.lower(), HEADS | own)}")
    return own[name.lower()]


def find_head(name: str) -> Head:
    name = head_name(name)
    return HEADS.get(name) or _OWN[name]


def default_lr_factor(name: str) -> float:
    """It imports nothing for a user's own head, whose module a report may not find."""
    return HEADS.get(name, Head).lr_factor


def head_options(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that the head reads, checked and with defaults filled in. It ignores the rest."""
    return _options(name, find_head(name), given)


def strict_head_options(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """As `head_options`, but an option that the head does not read is an error."""
    return head_options(name, _known(name, find_head(name), given))


def parse_blocks(text: str) -> list[tuple[str, int | None]]:
    """'spdnet:64,gyro' → [('spdnet', 64), ('gyro', None)]."""
    blocks: list[tuple[str, int | None]] = []
    for word in text.lower().split(",") if text.strip() else []:
        if found := re.fullmatch(r"\s*spdnet\s*:\s*([1-9][0-9]{0,3})\s*", word):
            blocks.append(("spdnet", int(found[1])))
        elif word.strip() in ("gyro", "residual"):
            blocks.append((word.strip(), None))
        else:
            raise InputError(
                f"Unknown SPD block {word.strip()!r}. "
                "Separate spdnet:DIM, gyro and residual by commas, as in spdnet:64,gyro."
            )
    return blocks


def _known(name: str, head: Head, given: Mapping[str, Any]) -> Mapping[str, Any]:
    for key, value in given.items():
        if key not in head.defaults and (value is not None or key not in OPTIONS):
            hint = suggestion(key, head.defaults) if head.defaults else "It takes none."
            raise InputError(f"{name} has no option {key!r}. {hint}")
    return given


def _options(name: str, head: Head, given: Mapping[str, Any]) -> dict[str, Any]:
    options = {}
    for key, default in head.defaults.items():
        value = default if given.get(key) is None else given[key]
        options[key] = value = None if value is None else _typed(key, value)
        for holds, wanted in filter(None, (head.rules.get(key), _RULES.get(key))):
            if value is not None and not holds(value):
                raise InputError(f"The {key} of {name} must be {wanted}, not {value}.")
    return options


def _typed(key: str, value: Any) -> Any:
    """`value` in one spelling that survives JSON, so that equal experiments compare equal."""
    kind = OPTIONS[key][0]
    if kind is int and isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    if kind is float and _finite(value):
        return float(value)
    if key == "blocks" and isinstance(value, str):
        return ",".join(f"{block}:{dim}" if dim else block for block, dim in parse_blocks(value))
    if key == "interval" and len(ends := _numbers(value)) == 2:
        return ends
    wanted = {int: "a whole number", float: "a finite number", str: "text"}.get(kind, "two numbers")
    raise InputError(f"The option {key} must be {wanted}, not {value!r}.")


def _finite(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _numbers(values: Any) -> list[float]:
    """A list, array or tensor of finite numbers as a list; anything else as an empty one."""
    values = values.tolist() if hasattr(values, "tolist") else values
    if isinstance(values, list | tuple) and all(map(_finite, values)):
        return [float(value) for value in values]
    return []


def _own_head(name: str, definition: Any) -> Head:
    own = "gcp_train.normalizers.own:"
    if callable(definition):
        return Head(own + "from_function", {"degree": 8, "power": None}, definition=definition)
    if 2 <= len(coefficients := _numbers(definition)) <= MAX_DEGREE + 1:
        return Head(own + "from_coefficients", {"power": None}, definition=coefficients)
    raise InputError(
        f"The normalizer {name} must be a function, or 2 to {MAX_DEGREE + 1} finite coefficients."
    )


def _import_own(path: str) -> None:
    module_name, _, name = path.partition(":")
    if not all(word.isidentifier() for word in [*module_name.split("."), name]):
        raise InputError(f"{path!r} is not MODULE:NAME. For f in my_heads.py, write my_heads:f.")
    # An installed command does not search the current directory, as `python` itself does.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    invalidate_caches()
    try:
        module = import_module(module_name)
    except Exception as error:
        raise InputError(
            f"Cannot import {module_name} for the normalizer {path}: {error!r}. "
            "It must be in the current directory or on PYTHONPATH, and run without error."
        ) from error
    if path not in _OWN:
        if not hasattr(module, name):
            raise InputError(f"{module_name} neither registers nor defines {name!r}. Add it there.")
        _OWN[path] = _own_head(path, getattr(module, name))
