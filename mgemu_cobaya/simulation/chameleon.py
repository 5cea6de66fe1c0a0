"""The f(R) fifth force, with chameleon screening (Eqs. 5 to 8 of Ruan et al., n = 1).

With u^2 = f_R over its background value, and m the background scalaron mass in inverse cells,

    Laplacian(u^2) + 2 m^2 / u = 2 m^2 + coupling delta,   coupling = Omega_m / (a |f_R| (c / H0)^2).

At one node this is a cubic in u with one positive root. Gauss-Seidel sweeps solve it inside
full-approximation multigrid cycles.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mgemu_cobaya.cosmology import HUBBLE_DISTANCE
from mgemu_cobaya.halos.growth import compton_wavenumber, log10_scalaron
from mgemu_cobaya.simulation.cells import Cells
from mgemu_cobaya.simulation.device import DeviceArray, Share, along, f32, helper, items, line_kernel, xp
from mgemu_cobaya.simulation.mesh import (
    INSIDE,
    laplacian,
    laplacian_at,
    line_of,
    read_field,
    squared_gradient,
    wrap_padding,
)
from mgemu_cobaya.simulation.pair_force import CHARGE, SURROUNDINGS, THIN_SHELL, Screening

_SWEEPS, _MOST_SWEEPS = 2, 200
_MAX_CYCLES = 100
_STIFFEST = 200.0  # 2 m^2: a stiffer field reaches under a tenth of a cell, and is left out
_MESH_RADIUS = f32(1.85)  # of the cloud that has the mesh's own force at one cell
_WEAKEST = 2e-4  # coupling: under it, the field's departure from 1 needs double precision
_ROUNDING = 1e-6  # of the field's gradient, in single precision
_SMALLEST = f32(1e-20)


class _Equation(NamedTuple):
    """Laplacian(field) + stiffness / sqrt(field) = scale source + shift. The field is padded."""

    source: DeviceArray
    scale: f32
    shift: f32
    stiffness: f32


@helper
def _residual(field: DeviceArray, equation: _Equation, i: int, j: int, k: int) -> f32:
    curvature = equation.stiffness / math.sqrt(field[i + 1, j + 1, k + 1]) - equation.shift
    return equation.scale * equation.source[i, j, k] - curvature - laplacian_at(field, i, j, k)


@line_kernel
def _half_sweep(share: Share, field: DeviceArray, equation: _Equation, colour: int, out: DeviceArray) -> None:
    """Solves at the nodes of one colour. To work on all and write a copy is what lets the loop vectorise."""
    n, q = len(field) - 2, equation.stiffness / f32(6)
    cube_root = q ** f32(1 / 3)
    for line in items(share):
        i, j = line_of(line, n)
        for k in along(n):
            old, source = field[i + 1, j + 1, k + 1], equation.scale * equation.source[i, j, k]
            p = (source + equation.shift - laplacian_at(field, i, j, k)) / f32(6) - old
            # u^3 + p u = q. Newton's method is monotonic above the root, which lies within these bounds.
            lowest = math.sqrt(max(-p, f32(0)))
            highest = q / p if p * cube_root > q else lowest + cube_root
            u: Any = max(math.sqrt(old), lowest)
            for _ in range(2):
                u = min(u, highest)
                u = (f32(2) * u * u * u + q) / (f32(3) * u * u + p)
            out[i + 1, j + 1, k + 1] = old if (i + j + k + colour) & 1 else max(u * u, _SMALLEST)


@line_kernel
def _restrict(
    share: Share, field: DeviceArray, equation: _Equation, coarse: DeviceArray, residual: DeviceArray
) -> None:
    """The means over blocks of eight. A coarse cell is twice as long, so its residual is 4 times theirs."""
    n = len(residual)
    for line in items(share):
        i, j = line_of(line, n)
        for corner in range(4):
            x, y = 2 * i + (corner >> 1), 2 * j + (corner & 1)
            for k in along(n):
                pair = field[x + 1, y + 1, 2 * k + 1] + field[x + 1, y + 1, 2 * k + 2]
                left = _residual(field, equation, x, y, 2 * k) + _residual(field, equation, x, y, 2 * k + 1)
                coarse[i + 1, j + 1, k + 1] += pair / f32(8)
                residual[i, j, k] += left / f32(2)


@line_kernel
def _add_correction(share: Share, field: DeviceArray, change: DeviceArray) -> None:
    """Adds the coarse change, interpolated linearly, and keeps the field positive."""
    n = len(field) - 2
    for line in items(share):
        i, j = line_of(line, n)
        near_i, near_j, far_i, far_j = i // 2 + 1, j // 2 + 1, i // 2 + 2 * (i & 1), j // 2 + 2 * (j & 1)
        near, far = change[near_i, near_j], change[far_i, far_j]
        beside, above, row = change[near_i, far_j], change[far_i, near_j], field[i + 1, j + 1]
        for k in along(n // 2):
            low = f32(9) * near[k] + f32(3) * (beside[k] + above[k]) + far[k]
            middle = f32(9) * near[k + 1] + f32(3) * (beside[k + 1] + above[k + 1]) + far[k + 1]
            high = f32(9) * near[k + 2] + f32(3) * (beside[k + 2] + above[k + 2]) + far[k + 2]
            first, second = row[2 * k + 1], row[2 * k + 2]
            row[2 * k + 1] = max(first + (f32(3) * middle + low) / f32(64), f32(0.1) * first)
            row[2 * k + 2] = max(second + (f32(3) * middle + high) / f32(64), f32(0.1) * second)


def _relax(field: DeviceArray, equation: _Equation, sweeps: int) -> None:
    spare = xp.empty_like(field)
    for _ in range(sweeps):
        for colour, (old, new) in enumerate(((field, spare), (spare, field))):
            _half_sweep(len(equation.source) ** 2, old, equation, colour, new)
            wrap_padding(new)


def _cycle(field: DeviceArray, equation: _Equation) -> None:
    n = len(equation.source)
    if n % 2 or n <= 4:
        _relax(field, equation, min(n**2, _MOST_SWEEPS))
        return
    _relax(field, equation, _SWEEPS)
    coarse, source = (xp.zeros((n // 2 + padding,) * 3, field.dtype) for padding in (2, 0))
    _restrict((n // 2) ** 2, field, equation, coarse, source)
    wrap_padding(coarse)
    stiffness, before = 4 * equation.stiffness, coarse.copy()
    source += laplacian(coarse, 1.0) + stiffness / xp.sqrt(coarse[INSIDE])
    _cycle(coarse, _Equation(source, f32(1), f32(0), stiffness))
    coarse -= before
    _add_correction(n**2, field, coarse)
    wrap_padding(field)
    _relax(field, equation, _SWEEPS)


class Chameleon:
    """Solves for the field, starting from its last solution, until the force changes by under `tolerance`."""

    def __init__(self, omegam: float, log10_fR0: float, cell_size: float, tolerance: float = 0.02) -> None:
        self._omegam, self._log10_fR0, self._tolerance = omegam, log10_fR0, tolerance
        self._cell_size = cell_size
        self._field: DeviceArray = None
        self.precision = np.dtype(float if self._constants(1.0)[1] < _WEAKEST else f32)

    def _constants(self, a: float) -> tuple[float, float]:
        z = 1 / a - 1
        stiffness = 2 * (compton_wavenumber(self._omegam, self._log10_fR0, z) * self._cell_size) ** 2
        scalaron = 10 ** log10_scalaron(self._omegam, self._log10_fR0, z)
        return stiffness, self._omegam / (a * scalaron) * (self._cell_size / HUBBLE_DISTANCE) ** 2

    def source(self, delta: DeviceArray, a: float) -> DeviceArray | None:
        """The density contrast whose Newtonian force is the fifth force, or None if there is none."""
        stiffness, coupling = self._constants(a)
        if stiffness > _STIFFEST:
            return None
        if self._field is None:
            self._field = xp.ones((len(delta) + 2,) * 3, self.precision)
        equation = _Equation(delta, f32(coupling), f32(stiffness), f32(stiffness))
        last_change = math.inf
        for _ in range(_MAX_CYCLES):
            before = self._field.copy()
            _cycle(self._field, equation)
            before -= self._field
            change = squared_gradient(before)
            del before
            only_rounding = last_change / 2 < change < _ROUNDING**2 * delta.size
            if only_rounding or change <= self._tolerance**2 * squared_gradient(self._field):
                return laplacian(self._field, 1 / (3 * coupling))
            last_change = change
        raise ValueError(f"the f(R) field did not converge at a = {a:.3g}")

    def screening(self, cells: Cells, delta: DeviceArray, source: DeviceArray, a: float) -> Screening:
        """A particle's charge is the share of the matter around it that sources the fifth force."""
        (stiffness, coupling), count, points = self._constants(a), len(cells.order), cells.points
        read_field(count, source, points, points[CHARGE])
        read_field(count, delta, points, points[SURROUNDINGS])
        # That share is noise where the contrast is low, so it tends there to linear theory's, at 1.3 / cell.
        linear, contrast = 1 / (1 + 0.28 * stiffness), xp.maximum(points[SURROUNDINGS], 0)
        points[CHARGE] = xp.clip((3 * points[CHARGE] + 2 * linear) / (contrast + 2), 0, 1)
        read_field(count, self._field[INSIDE], points, points[SURROUNDINGS])
        return Screening(THIN_SHELL, f32(1 / 3), f32(4 * math.pi / coupling), _MESH_RADIUS)
