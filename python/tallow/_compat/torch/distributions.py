"""The draws that MixUp, CutMix and AugMix make: a few numbers for each batch, with no gradient."""

import math
import random
from collections.abc import Sequence

import tallow
from tallow import Tensor


class Dirichlet:
    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if concentration.dim() == 0 or not ((concentration > 0) & concentration.isfinite()).all():
            raise ValueError(f"concentrations are a row of positive numbers, not {concentration}")
        self.concentration = concentration

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        source = random.Random(int(tallow.randint(2**62, ())))
        alphas = self.concentration.expand(*sample_shape, *self.concentration.shape)
        # Gamma(a) is Gamma(a + 1) U^(1 / a). For a small a, only its logarithm fits in a float.
        logarithms = [
            math.log(source.gammavariate(alpha + 1, 1)) - source.expovariate(alpha)
            for alpha in alphas.flatten().tolist()
        ]
        draws = tallow.tensor(logarithms, dtype=tallow.float64).view(alphas.shape)
        return draws.softmax(-1).to(alphas)


class Beta:
    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        a, b = tallow.as_tensor(concentration1), tallow.as_tensor(concentration0)
        self.concentration1, self.concentration0 = a + 0.0 * b, b + 0.0 * a
        self._shares = Dirichlet(tallow.stack([self.concentration1, self.concentration0], -1))

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._shares.sample(sample_shape)[..., 0]
