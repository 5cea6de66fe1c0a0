"""The force between close pairs, which completes the mesh's to Newton's. Lengths are in cells.

A particle is a cloud of density (1 - r^2 / radius^2)^3. The mesh gives the force of a wide cloud, and a pair
adds that of a narrow one less that of the wide one, which is zero beyond its radius.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import spherical_jn

from mgemu_cobaya.simulation.cells import Cells, cylinder, is_before, offset, padded_span, run_of
from mgemu_cobaya.simulation.device import DeviceArray, Share, f32, helper, items, kernel, xp
from mgemu_cobaya.simulation.mesh import modes, squared_modes

WIDE = 3.5  # the radius of the wide cloud
RADIUS_OVER_SOFTENING = 315 / 128  # A Plummer sphere then has the cloud's central potential.

# The rows of the particles after x, y and z. Only modified gravity has the last two, which hold the
# mesh's field or contrast, and the share of the mass that sources the fifth force.
MOMENTA, SURROUNDINGS, CHARGE = slice(3, 6), 6, 7
UNSCREENED, THIN_SHELL, VAINSHTEIN = range(3)


class Screening(NamedTuple):
    """The fifth force below the mesh: `boost` times the pull of the particles' charges, times a factor.

    `THIN_SHELL`: the f(R) field cannot fall below 0, so the factor is the mesh's field over the fall that
    the mesh does not resolve, if that is under 1. `scale` turns the field into a depth of potential, and
    the mesh resolves that of clouds of `radius`.

    `VAINSHTEIN`: the factor is that of a sphere, 2 / (1 + sqrt(1 + `scale` contrast)). The contrast is the
    mesh's, or that of the clump which would give the particle's pull and depth, whichever is higher.
    """

    kind: int = UNSCREENED
    boost: f32 = f32(0)
    scale: f32 = f32(0)
    radius: f32 = f32(WIDE)


def long_range_filter(n: int) -> DeviceArray:
    """From the density contrast to the wide cloud's potential. It undoes the gradient's stencil, and the
    cloud-in-cell windows of depositing and of reading."""
    k = np.sqrt(np.arange(1, 3 * n**2 // 4 + 1)) * 2 * np.pi / n
    cloud = 945 * spherical_jn(4, k * WIDE) / (k * WIDE) ** 4
    result = xp.asarray(np.append(0, -cloud / k**2), f32)[squared_modes(n, xp)]
    axes = [2 * np.pi / n * m for m in modes(n, xp)]
    stencils = [(8 * xp.sin(k) - xp.sin(2 * k)) / 6 for k in axes]
    result *= sum((stencil * k).astype(f32) for stencil, k in zip(stencils, axes, strict=True))
    squared = sum((stencil**2).astype(f32) for stencil in stencils)
    result /= xp.where(squared > 1e-12, squared, f32(np.inf))
    for k in axes:
        result /= (xp.sinc(k / (2 * np.pi)) ** 4).astype(f32)
    return result


@helper
def _cloud(r2: f32, inverse: f32) -> tuple[f32, f32]:
    """The force over r, and the depth of the potential. `inverse` is 1 / max(r, radius)."""
    q = f32(1) - r2 * inverse * inverse
    force = f32(1) + q * (f32(3 / 2) + q * (f32(15 / 8) + q * f32(35 / 16)))
    depth = f32(1) + q * (f32(1 / 2) + q * (f32(3 / 8) + q * (f32(5 / 16) + q * f32(35 / 128))))
    return force * inverse * inverse * inverse, depth * inverse


@helper
def _pair(r2: f32, narrow: f32, wide: f32) -> tuple[f32, f32]:
    force, depth = _cloud(r2, f32(1) / f32(math.sqrt(max(r2, narrow * narrow))))
    wide_force, wide_depth = _cloud(r2, f32(1) / wide)
    inside = r2 < wide * wide
    return force - wide_force if inside else f32(0), depth - wide_depth if inside else f32(0)


@helper
def _sums(cells: Cells, i: int, narrow: f32, radius: f32, charged: bool) -> tuple:
    """The pull of the particles, that of their charges, and the depth of the charges' potential below that
    of clouds of `radius`."""
    points = cells.points
    # A sphere would hold fewer particles, but its ends take longer to find.
    near = cylinder(cells, points[0, i], points[1, i], points[2, i], WIDE, WIDE)
    x = y = z = fifth_x = fifth_y = fifth_z = depth = f32(0)
    for run in range(near.runs):
        first, last, x0, y0, z0 = run_of(cells, near, run)
        for j in padded_span(first, last):
            dx, dy, dz = offset(cells, j, x0, y0, z0)
            r2 = dx * dx + dy * dy + dz * dz
            r2 = r2 if is_before(j, last) else f32(WIDE**2)
            force = _pair(r2, narrow, f32(WIDE))[0]
            x, y, z = x + force * dx, y + force * dy, z + force * dz
            if charged:
                force *= points[CHARGE, j]
                fifth_x, fifth_y, fifth_z = fifth_x + force * dx, fifth_y + force * dy, fifth_z + force * dz
                depth += points[CHARGE, j] * _pair(r2, narrow, radius)[1]
    return (x, y, z), (fifth_x, fifth_y, fifth_z), depth


@kernel
def pair_kick(share: Share, cells: Cells, narrow: f32, mass: f32, screening: Screening, impulse: f32) -> None:
    """`mass` is a particle's, over that of a cell at the mean density."""
    points, (kind, boost, scale, radius) = cells.points, screening
    radius = max(radius, narrow)
    for i in items(share):
        if kind == UNSCREENED:
            (pull, fifth, _), factor = _sums(cells, i, narrow, radius, False), f32(0)
        else:
            pull, fifth, depth = _sums(cells, i, narrow, radius, True)
            depth = max(depth - points[CHARGE, i] * _pair(f32(0), narrow, radius)[1], f32(1e-3))
            if kind == THIN_SHELL:
                factor = boost * min(f32(1), scale * points[SURROUNDINGS, i] / (mass * depth))
            else:
                clump = 0.31 * mass * (pull[0] ** 2 + pull[1] ** 2 + pull[2] ** 2) / depth
                factor = f32(2 * boost / (1 + math.sqrt(1 + scale * max(points[SURROUNDINGS, i], clump))))
        for axis in range(3):
            points[3 + axis, i] += impulse * mass / (4 * math.pi) * (pull[axis] + factor * fifth[axis])
