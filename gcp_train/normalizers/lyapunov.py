"""The published backward pass of the MTA and MPA square roots.

The exact root B of A passes a gradient S back as the solution of BC + CB = S. The method solves
that equation for the approximate root, by eight steps of

    C ← ½(3C − CB² − B²C + BCB),    B ← ½B(3I − B²),

and halves the result. It is therefore not the true gradient of the forward pass.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from gcp_train.normalizers.covariance import TRACE_FLOOR
from gcp_train.normalizers.linalg import inner, matmul, plus_transpose, shifted
from gcp_train.normalizers.normalizer import Normalizer
from gcp_train.normalizers.passes import Saved

STEPS = 8


@dataclass(frozen=True)
class LyapunovRoot(Normalizer):
    def products(self, gram: bool) -> int:
        return super().products(gram) // 2 + STEPS * (9 if gram else 4)

    def scale(self, moments: Tensor) -> Tensor:
        """The Frobenius norm, which the covariance and the Gram matrix share, like the trace."""
        return inner(moments, moments).sqrt().clamp_min(TRACE_FLOOR)

    def value(self, moments: Tensor, gram: bool) -> tuple[Tensor, Tensor, Saved]:
        core, offset, saved = super().value(moments, gram)
        return core, offset, saved[:3]

    def dense_gradient(self, saved: Saved, gradient: Tensor) -> Tensor:
        scale, _, core = saved
        b, c = shifted(core * scale.rsqrt(), self.at_zero), gradient
        for _ in range(STEPS):
            cb = matmul(c, b)
            c = (
                plus_transpose(matmul(torch.sub(cb, cb.mT, alpha=0.5), b))
                .mul_(-0.5)
                .add_(c, alpha=1.5)
            )
            b = _sign_step(b, matmul(b, b))
        return c * (scale.rsqrt() / 2)

    def gram_gradient(
        self, saved: Saved, gradient: Tensor, offset_gradient: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The same steps on CZ = SZ·P + Z·R, all in N×N matrices.

        They close because BZ = Z·b and B·SZ = SZ·β + Z·f, with matrices b and f and a number β.
        """
        scale, unit, core = saved
        quotient = core * scale.sqrt()
        beta, b = self.at_zero, shifted(matmul(unit, quotient), self.at_zero)
        f = matmul(quotient, gradient / scale)
        p, r = shifted(torch.zeros_like(b), 1), torch.zeros_like(b)
        for _ in range(STEPS):
            bb, fp = matmul(b, b), matmul(f, p)
            left = matmul(b, r) + fp
            r = (3 * r + matmul(left - matmul(r, b), b) - matmul(b, left) - beta * fp) / 2
            p = matmul(p, shifted(beta * b - bb, 3 - beta**2)) / 2
            f = matmul(shifted(-beta * b - bb, 3 - beta**2), f) / 2
            beta, b = beta * (3 - beta**2) / 2, _sign_step(b, bb)
        factor = scale.rsqrt() / 2
        return p * factor, r * factor


def _sign_step(b: Tensor, square: Tensor) -> Tensor:
    return matmul(b, square).mul_(-0.5).add_(b, alpha=1.5)
