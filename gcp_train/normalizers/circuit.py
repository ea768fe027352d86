"""Matrix functions made of sums, products and inverses.

Write the function once, in ordinary arithmetic, and `Circuit.of` records its steps:

    Circuit.of(lambda x: x * (3 - x) / 2)

The circuit then evaluates batches of symmetric matrices, and their derivatives.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from gcp_train.normalizers.linalg import inverse, matmul, plus_transpose, shifted

# Values by step number; 0 is the argument.
Values = dict[int, Tensor]


@dataclass(frozen=True)
class Sum:
    """constant·I + Σ weight·operand."""

    operands: tuple[int, ...]
    weights: tuple[float, ...]
    constant: float

    @property
    def products(self) -> int:
        return 0

    def value(self, values: Values) -> Tensor:
        total = self._weighted(values)
        return shifted(total, self.constant) if self.constant else total

    def derivative(self, number: int, values: Values, tangents: Values) -> Tensor:
        return self._weighted(tangents)

    def _weighted(self, values: Values) -> Tensor:
        total = values[self.operands[0]] * self.weights[0]
        for operand, weight in zip(self.operands[1:], self.weights[1:], strict=True):
            total.add_(values[operand], alpha=weight)
        return total


@dataclass(frozen=True)
class Product:
    operands: tuple[int, ...]

    @property
    def products(self) -> int:
        return 1 + len(set(self.operands))

    def value(self, values: Values) -> Tensor:
        left, right = self.operands
        return matmul(values[left], values[right].mT)

    def derivative(self, number: int, values: Values, tangents: Values) -> Tensor:
        left, right = self.operands
        half = matmul(tangents[left], values[right].mT)
        if left == right:
            return plus_transpose(half)
        return half.add_(matmul(values[left], tangents[right].mT))


@dataclass(frozen=True)
class Inverse:
    """Of a matrix that is positive definite."""

    operands: tuple[int, ...]

    @property
    def products(self) -> int:
        return 6  # two for the derivative; the factorization takes about as long as four

    def value(self, values: Values) -> Tensor:
        return inverse(values[self.operands[0]])

    def derivative(self, number: int, values: Values, tangents: Values) -> Tensor:
        return matmul(matmul(values[number], tangents[self.operands[0]]), values[number]).neg_()


Step = Sum | Product | Inverse


class Term:
    """A value during the recording: a weighted sum of earlier steps, not yet a step itself."""

    __array_ufunc__ = None  # NumPy's scalars defer to the reflected operators

    def __init__(self, steps: list[Step], weights: dict[int, float], constant: float = 0) -> None:
        self.steps, self.constant = steps, float(constant)
        self.weights = {number: weight for number, weight in weights.items() if weight} or {0: 0}

    def __add__(self, other: Term | float) -> Term:
        if not isinstance(other, Term):
            return Term(self.steps, self.weights, self.constant + other)
        weights = {
            number: self.weights.get(number, 0) + other.weights.get(number, 0)
            for number in self.weights | other.weights
        }
        return Term(self.steps, weights, self.constant + other.constant)

    def __mul__(self, other: Term | float) -> Term:
        if isinstance(other, Term):
            # Constants stay out of the product. Most of a covariance's spectrum is near zero, and
            # beside a multiple of I it would be lost to rounding.
            (left, a), (right, b) = self._single_step(), other._single_step()
            cross = self * other.constant + (other - other.constant) * self.constant
            return self._record(Product((left, right))) * (a * b) + cross
        weights = {number: weight * float(other) for number, weight in self.weights.items()}
        return Term(self.steps, weights, self.constant * other)

    def __rtruediv__(self, other: float) -> Term:
        return self._record(Inverse(tuple(self.whole().weights))) * other

    def __truediv__(self, other: float) -> Term:
        return self * (1 / other)

    def __sub__(self, other: Term | float) -> Term:
        return self + other * -1

    def __rsub__(self, other: float) -> Term:
        return self * -1 + other

    __radd__, __rmul__ = __add__, __mul__

    def whole(self) -> Term:
        """This term as one step, constant included: for values far smaller than their constant."""
        return self._record(self.as_sum())

    def _single_step(self) -> tuple[int, float]:
        """This term without its constant, as a step and its weight. Later sums start from there."""
        if len(self.weights) > 1:
            self.weights = self._record((self - self.constant).as_sum()).weights
        return next(iter(self.weights.items()))

    def as_sum(self) -> Sum:
        return Sum(tuple(self.weights), tuple(self.weights.values()), self.constant)

    def _record(self, step: Step) -> Term:
        if step not in self.steps:
            self.steps.append(step)
        return Term(self.steps, {self.steps.index(step) + 1: 1.0})


@dataclass(frozen=True)
class Circuit:
    steps: tuple[Step, ...]  # numbered from 1
    spent: tuple[tuple[int, ...], ...]  # for each step, the values that no later one reads
    kept: tuple[int, ...]  # the values that the derivative reads
    products: int  # for the value and the derivative together

    @classmethod
    def of(cls, function: Callable[[Term], Term | float]) -> Circuit:
        recorded: list[Step] = []
        x = Term(recorded, {0: 1.0})
        recorded.append((0 * x + function(x)).as_sum())
        steps = _without_unused(recorded)

        last_reader = {operand: step for step in steps for operand in step.operands}
        spent = [tuple(n for n, reader in last_reader.items() if reader is step) for step in steps]
        kept = {n for step in steps if isinstance(step, Product) for n in step.operands}
        kept |= {n for n, step in enumerate(steps, 1) if isinstance(step, Inverse)}
        return cls(steps, tuple(spent), tuple(kept), sum(step.products for step in steps))

    def value(self, matrices: Tensor) -> tuple[Tensor, list[Tensor]]:
        values = {0: matrices}
        for number, step in enumerate(self.steps, 1):
            values[number] = step.value(values)
            for operand in self.spent[number - 1]:
                if operand not in self.kept:
                    del values[operand]
        return values[len(self.steps)], [values[number] for number in self.kept]

    def derivative(self, saved: Sequence[Tensor], direction: Tensor) -> Tensor:
        values, tangents = dict(zip(self.kept, saved, strict=True)), {0: direction}
        for number, step in enumerate(self.steps, 1):
            tangents[number] = step.derivative(number, values, tangents)
            for operand in self.spent[number - 1]:
                del tangents[operand]
        return tangents[len(self.steps)]


def _without_unused(steps: list[Step]) -> tuple[Step, ...]:
    """The steps that the last one depends on, renumbered."""
    used = {0, len(steps)}
    for number in range(len(steps), 0, -1):
        if number in used:
            used.update(steps[number - 1].operands)
    order = sorted(used)
    return tuple(
        replace(step, operands=tuple(map(order.index, step.operands)))
        for step in (steps[number - 1] for number in order[1:])
    )
