"""The mass integrals where satellites set in, as (M - M0)^slope.

For a small slope the midpoint rule would make a prediction a staircase in M0. So the two cells around M0
share the exact integral of the power law, in a way that is continuous as M0 passes from one cell to the next.
"""

import math

from scipy.special import exprel

from mgemu_cobaya.galaxies.layout import Quadrature
from mgemu_cobaya.numerics.arrays import Array

# Between these slopes the correction fades out. From the first, the plain rule is good to 0.05%.
_ABRUPT, _SMOOTH = 0.75, 0.9


def satellite_moments(
    hosts: Array, mean: Array, quadrature: Quadrature, lowest_mass: float, slope: float
) -> tuple[Array, Array]:
    """`hosts` times lambda and lambda^2 for each cell, from the `mean` number of satellites at its middle."""
    satellites = hosts * mean
    moments = satellites, satellites * mean
    if slope >= _SMOOTH or not lowest_mass:
        return moments
    position = (math.log10(lowest_mass) - quadrature.log10_mass.item(0)) / quadrature.step
    above = math.floor(position) + 1
    if not 0 <= above < mean.size - 1:
        return moments
    gap, ln_step = above - position, quadrature.step * math.log(10)
    share = min((_SMOOTH - slope) / (_SMOOTH - _ABRUPT), 1.0)
    for order, values in enumerate(moments, 1):
        power = order * slope
        amplitude = mean.item(above + 1) ** order / math.expm1((gap + 1) * ln_step) ** power
        for offset, weight in zip((-1, 0), _weights(gap, power), strict=True):
            if (cell := above + offset) >= 0:
                exact = amplitude * weight * (ln_step * exprel((gap + offset) * ln_step)) ** power
                values[cell] += share * (hosts[cell] * exact - values[cell])
    return moments


def _weights(gap: float, power: float) -> tuple[float, float]:
    """What stands for g^power in the cells at g = gap - 1 and g = gap, counted from the onset."""

    def both(gap: float) -> float:
        """The integral to the second cell's end, less the midpoint rule's error beyond (Euler-Maclaurin)."""
        end = gap + 0.5
        return end ** (power + 1) / (power + 1) - power / 24 * end ** (power - 1)

    below = both(0.0) * gap ** (2 + power)
    mismatch = both(1.0) - both(0.0) - 1  # of the next order, and taken out so that the cells join up
    return below, both(gap) - gap * mismatch - below
