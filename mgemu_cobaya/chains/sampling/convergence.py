"""How well some chains have measured a posterior."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from mgemu_cobaya.numerics.arrays import Array

_LEVEL = 0.95


@dataclass(frozen=True)
class Convergence:
    """Each figure is that of the worst parameter.

    Attributes
    ----------
    Rminus1
        The variance of the two populations' means, over the posterior's variance.
    limit_error
        The Monte Carlo error of the 95% limit on the strength of gravity, or 0 without one.
    """

    effective_samples: float
    Rminus1: float
    limit_error: float

    @classmethod
    def of(cls, values: Array, strengths: Array | None = None) -> "Convergence":
        """`values` has the shape (chains, steps, parameters). Each half of the chains is a population.

        `strengths`, of shape (chains, steps), are those of gravity, with the sign that grows away from GR.
        """
        error = 0.0
        if strengths is not None:
            beyond = strengths[..., None] > np.quantile(strengths, _LEVEL)
            noise = np.sqrt(_LEVEL * (1 - _LEVEL) / effective_samples(beyond.astype(float))[0])
            error = float(np.ptp(np.quantile(strengths, np.clip([_LEVEL - noise, _LEVEL + noise], 0, 1))) / 2)
        means = [population.mean(axis=(0, 1)) for population in np.array_split(values, 2)]
        between = np.var(means, axis=0, ddof=1) / (values.var(axis=(0, 1)) + 1e-300)
        return cls(float(effective_samples(values).min()), float(between.max()), error)


def effective_samples(values: Array) -> Array:
    """For each parameter, from the shape (chains, steps, parameters).

    The autocorrelation is taken about the mean of all the chains, so that chains which differ count as
    correlated. It is summed while the sums of pairs of lags stay positive, and with each at most the last.
    """
    chains, steps, _ = values.shape
    length = next_fast_len(2 * steps, real=True)
    power = sum(np.abs(rfft(chain, length, axis=0)) ** 2 for chain in values - values.mean(axis=(0, 1)))
    covariance = irfft(power, length, axis=0)[: steps + steps % 2]
    pairs = (covariance[::2] + covariance[1::2] + 2e-300) / (covariance[0] + 1e-300)
    time = 2 * np.minimum.accumulate(np.maximum(pairs, 0), axis=0).sum(axis=0) - 1
    return chains * steps / np.maximum(time, 1)
