"""The pair counter, for galaxies, haloes and particles in a periodic box. The line of sight is z.

Every result has a bin for each of `edges`: the first holds the pairs inside the first edge.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mgemu_cobaya.numerics.arrays import Array
from mgemu_cobaya.simulation.cells import (
    Cells,
    Near,
    Run,
    as_rows,
    column_of,
    cylinder,
    is_before,
    offset,
    padded_span,
    run_of,
    runs_of_own_column,
    sort_into_cells,
    span,
)
from mgemu_cobaya.simulation.device import (
    DeviceArray,
    Share,
    f32,
    helper,
    items,
    kernel,
    tallies,
    tally,
    to_host,
    xp,
)

# What is summed over pairs, by the number of its terms.
COUNT = 1
LEGENDRE = 3  # the polynomials of orders 0, 2 and 4
MOMENTS = 9  # 1, r, rr, tt, rrr, rtt, rrrr, rrtt, tttt: the velocity along the separation, and one across it

_LABEL, _VX, _VY, _VZ = range(3, 7)  # rows of the points
_GUESSES = 4096
_FAR, _TINY = f32(1e20), f32(1e-20)
_ROUNDING = 1e-6  # of a position, over the box
_POINTS_IN_A_RUN = 200


class _Job(NamedTuple):
    """`guesses` holds the lowest bin of each even step in r^2. Pairs are labelled by their first point, by
    both if there are `kinds` of second point, or by which of `regions`^2 columns holds their midpoint.
    A midpoint may lie outside the box, so there are regions for its eight images too."""

    squared_edges: DeviceArray
    guesses: DeviceArray
    to_guess: f32
    depth: f32
    distinct: bool
    kinds: int
    regions: int


@helper
def _add_moments(sums: DeviceArray, radial: float, squared_speed: float) -> None:
    rr = radial * radial
    tt = (squared_speed - rr) / 2
    terms = radial, rr, tt, rr * radial, radial * tt, rr * rr, rr * tt, 1.5 * tt * tt
    for term in range(8):
        tally(sums, term + 1, terms[term])


@helper
def _squared(dx: f32, dy: f32, dz: f32, depth: f32) -> f32:
    """r^2, or r_p^2 if there is a `depth`."""
    return dx * dx + dy * dy + (dz * dz if depth == 0 else f32(0) if abs(dz) < depth else _FAR)


@helper
def _bin_of(job: _Job, r2: f32) -> int:
    """The last bin also takes what lies beyond it."""
    shell = job.guesses[np.uint32(min(r2 * job.to_guess, f32(_GUESSES)))]
    while shell < len(job.squared_edges) - 1 and r2 >= job.squared_edges[shell]:
        shell += 1
    return shell


@helper
def _legendre(term: int, mu2: f32) -> f32:
    return f32(1.5) * mu2 - f32(0.5) if term == 1 else (f32(4.375) * mu2 - f32(3.75)) * mu2 + f32(0.375)


@helper
def _in_rings(cells: Cells, run: Run, job: _Job, shell: int, limits: tuple, term: int) -> tuple:
    """One term's sums in bin `shell`, in the two before it, and inside those. This loop vectorises."""
    (first, last, x, y, z), (west, east, south, north), edges = run, limits, job.squared_edges
    outer, second = edges[shell], edges[shell - 1] if shell > 0 else -_FAR
    third, inner = edges[shell - 2] if shell > 1 else -_FAR, edges[shell - 3] if shell > 2 else -_FAR
    in_outer = in_second = in_third = in_inner = none = f32(0)
    for j in padded_span(first, last):
        dx, dy, dz = offset(cells, j, x, y, z)
        r2 = _squared(dx, dy, dz, job.depth)
        r2 = r2 if is_before(j, last) & (west <= dx) & (dx < east) & (south <= dy) & (dy < north) else _FAR
        weight = _legendre(term, dz * dz / max(r2, _TINY)) if term else f32(1)
        in_outer += weight if r2 < outer else none
        in_second += weight if r2 < second else none
        in_third += weight if r2 < third else none
        in_inner += weight if r2 < inner else none
    return in_outer - in_second, in_second - in_third, in_third - in_inner, in_inner


@helper
def _count_together(cells: Cells, run: Run, job: _Job, shell: int, limits: tuple, sums: DeviceArray) -> None:
    """The pairs whose dx and dy are within `limits`, from bin `shell` inwards until none is left."""
    while shell >= 0:
        left = f32(0)
        for term in range(sums.shape[1]):
            rings = _in_rings(cells, run, job, shell, limits, term)
            for ring in range(min(shell + 1, 3)):
                tally(sums, (shell - ring, term), rings[ring])
            left = left if term else rings[3]
        shell = shell - 3 if left else -1


@helper
def _count_by_region(
    cells: Cells, near: Near, run: Run, job: _Job, shell: int, low: tuple, sums: DeviceArray
) -> None:
    """`low` is the corner of the run's column, seen from the first point. It seldom spans two regions."""
    width, side = cells.size / cells.across, 2 * cells.size / job.regions
    x, y = 2 * (near.x + cells.size), 2 * (near.y + cells.size)
    first_x, last_x = int((x + low[0]) / side), int((x + low[0] + width) / side)
    first_y, last_y = int((y + low[1]) / side), int((y + low[1] + width) / side)
    for i in range(first_x, last_x + 1):
        west, east = i * side - x if i > first_x else -_FAR, (i + 1) * side - x if i < last_x else _FAR
        for j in range(first_y, last_y + 1):
            south, north = j * side - y if j > first_y else -_FAR, (j + 1) * side - y if j < last_y else _FAR
            limits = f32(west), f32(east), f32(south), f32(north)
            _count_together(cells, run, job, shell, limits, sums[i * 3 * job.regions + j])


@helper
def _count_by_kind(cells: Cells, run: Run, job: _Job, own: DeviceArray, sums: DeviceArray) -> None:
    """`own` is what the first point carries."""
    (first, last, x, y, z), points = run, cells.points
    for j in span(first, last):
        dx, dy, dz = offset(cells, j, x, y, z)
        r2 = dx * dx + dy * dy + dz * dz
        if r2 < job.squared_edges[len(job.squared_edges) - 1]:
            out = sums[int(own[_LABEL]) * job.kinds + int(points[_LABEL, j]), _bin_of(job, r2)]
            tally(out, 0, 1.0)
            if len(out) == MOMENTS and r2 > 0:
                vx, vy, vz = points[_VX, j] - own[_VX], points[_VY, j] - own[_VY], points[_VZ, j] - own[_VZ]
                radial = np.float64(vx * dx + vy * dy + vz * dz) / math.sqrt(r2)
                _add_moments(out, radial, vx * vx + vy * vy + vz * vz)


@kernel
def _count(share: Share, firsts: DeviceArray, cells: Cells, job: _Job, all_sums: DeviceArray) -> None:
    sums, width = all_sums[share.lane % len(all_sums)], cells.size / cells.across
    reach = math.sqrt(job.squared_edges[len(job.squared_edges) - 1])
    for i in items(share):
        near = cylinder(cells, firsts[0, i], firsts[1, i], firsts[2, i], reach, job.depth)
        # Of distinct pairs, a point takes those with the later points of its column, and with later columns.
        own, later = runs_of_own_column(cells, near) if job.distinct else (0, 0)
        for index in range(own, near.runs):
            first, last, x, y, z = run_of(cells, near, index)
            run = max(first, i + 1) if index < later else first, last, x, y, z
            if run[0] >= last:
                continue
            if job.kinds:
                _count_by_kind(cells, run, job, firsts[:, i], sums)
                continue
            column_x, column_y = column_of(near, index)
            low = column_x * width - near.x, column_y * width - near.y
            corner = (max(-low[0], low[0] + width) + _ROUNDING * cells.size) ** 2
            corner += (max(-low[1], low[1] + width) + _ROUNDING * cells.size) ** 2
            shell = _bin_of(job, f32(corner) if job.depth else _FAR)
            if job.regions:
                _count_by_region(cells, near, run, job, shell, low, sums)
            else:
                _count_together(
                    cells, run, job, shell, (-_FAR, _FAR, -_FAR, _FAR), sums[int(firsts[_LABEL, i])]
                )


def cells_for(points: DeviceArray, size: float, reach: float, depth: float = 0.0) -> Cells:
    """Narrow columns follow a circle closely, and wide ones give long runs."""
    count = max(points.shape[1], 1)
    in_reach = count * min(2 * (depth or reach) / size, 1)
    width = min(max(size * math.sqrt(_POINTS_IN_A_RUN / in_reach), reach / 10), reach)
    width = max(width, size / math.sqrt(count))
    return sort_into_cells(points, size, width, size**3 / (count * width**2))


def _sums(
    firsts: Cells, seconds: Cells, edges: Array, rows: int, terms: int, depth: float = 0.0, **labels: int
) -> Array:
    if max(edges[-1], depth) > seconds.size / 2 * (1 + 1e-9):
        raise ValueError(f"pairs can be counted to half the box, {seconds.size / 2:g} Mpc/h, and no further")
    squared = np.square(edges).astype(f32)
    guesses = np.searchsorted(squared, (np.arange(_GUESSES + 1) - 0.01) * squared[-1] / _GUESSES)
    job = _Job(
        xp.asarray(squared),
        xp.asarray(guesses),
        f32(_GUESSES / squared[-1]),
        f32(depth),
        firsts is seconds,
        **{"kinds": 0, "regions": 0} | labels,
    )
    sums = tallies(rows, len(edges), terms)
    _count(len(firsts.order), firsts.points, seconds, job, sums)
    return to_host(sums.sum(axis=0))


def auto_pairs(
    positions: NDArray, size: float, edges: Array, regions: int = 1, depth: float = 0.0, terms: int = COUNT
) -> Array:
    """Shape (region, bin, term): distinct pairs, by r_p out to `depth` along z, or by r if that is 0.

    A pair belongs to the one of `regions`^2 columns that holds its midpoint. Shared between those of its
    ends, it would add only half its variance to a jackknife's.
    """
    cells = cells_for(as_rows(positions), size, edges[-1], depth)
    sums = _sums(cells, cells, edges, 9 * regions**2, terms, depth, regions=regions)
    return sums.reshape(3, regions, 3, regions, -1).sum(axis=(0, 2)).reshape(regions**2, -1, terms)


def labelled_pairs(
    positions: NDArray, velocities: NDArray | None, labels: NDArray, kinds: int, size: float, edges: Array
) -> Array:
    """Shape (kind, kind, bin, term): distinct pairs, symmetric in the kinds. With velocities, `MOMENTS`."""
    moving = () if velocities is None else (velocities,)
    cells = cells_for(as_rows(positions, labels, *moving), size, edges[-1])
    sums = _sums(cells, cells, edges, kinds**2, MOMENTS if moving else COUNT, kinds=kinds)
    sums = sums.reshape(kinds, kinds, len(edges), -1)
    return sums + sums.swapaxes(0, 1) * (1 - np.eye(kinds))[..., None, None]


def neighbours(positions: NDArray, labels: NDArray, kinds: int, others: Cells, edges: Array) -> Array:
    """Shape (kind, bin): the `others` around the points of each kind."""
    # In the others' order, consecutive points meet much the same neighbours, which are then in the cache.
    width = max(others.size / others.across, others.size / 64)
    cells = sort_into_cells(as_rows(positions, labels), others.size, width)
    return _sums(cells, others, edges, kinds, COUNT)[..., 0]
