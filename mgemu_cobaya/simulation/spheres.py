"""Spheres of a given overdensity around the peaks of the density. Lengths are in particle spacings.

The particles' rows are x, y, z and the velocity. A sphere's are its centre, its velocity, its radius, its
dispersion, and the density of its peak.
"""

import math

import numpy as np

from mgemu_cobaya.simulation.cells import (
    Cells,
    around,
    is_before,
    offset,
    padded_span,
    run_of,
    sort_into_cells,
    span,
    wrapped,
)
from mgemu_cobaya.simulation.device import DeviceArray, Share, f32, helper, items, kernel, xp

VELOCITY, RADIUS, DISPERSION, _PEAK = slice(3, 6), 6, 7, 8
FEWEST_PARTICLES = 25

_SMOOTHING = f32(0.25)
_LOWEST_PEAK = 3.0
_INNERMOST = 0.12
# Particles fade out over this range of ln r, so that masses are not whole numbers of them.
_EDGE = f32(0.06)
_FASTEST = 12.0  # the squared speed of a member, over the circular one at the radius
# A sphere this large that holds a denser peak in its inner half would only be excluded, so it stops growing.
_LARGE = 1.5
_ANY_SPEED = f32(1e30)


@helper
def _weight(r2: f32) -> f32:
    closeness = max(f32(1) - r2 / (_SMOOTHING * _SMOOTHING), f32(0))
    return closeness * closeness


@kernel
def _densities(share: Share, cells: Cells, densities: DeviceArray) -> None:
    for i in items(share):
        near, total = (
            around(cells, cells.points[0, i], cells.points[1, i], cells.points[2, i], _SMOOTHING),
            f32(0),
        )
        for run in range(near.runs):
            first, last, x, y, z = run_of(cells, near, run)
            for j in padded_span(first, last):
                dx, dy, dz = offset(cells, j, x, y, z)
                total += _weight(dx * dx + dy * dy + dz * dz) if is_before(j, last) else f32(0)
        densities[i] = total


@helper
def _has_denser(cells: Cells, centre: tuple, reach: float, densities: DeviceArray, i: int) -> bool:
    """Whether any point within reach is denser than point `i`. Of two equals, the earlier is."""
    near = around(cells, centre[0], centre[1], centre[2], reach)
    for run in range(near.runs):
        first, last, x, y, z = run_of(cells, near, run)
        for j in span(first, last):
            if densities[j] > densities[i] or (densities[j] == densities[i] and is_before(j, i)):
                dx, dy, dz = offset(cells, j, x, y, z)
                if dx * dx + dy * dy + dz * dz < reach * reach:
                    return True
    return False


@kernel
def _keep_peaks(share: Share, cells: Cells, densities: DeviceArray, peaks: DeviceArray) -> None:
    for i in items(share):
        centre = cells.points[0, i], cells.points[1, i], cells.points[2, i]
        if densities[i] >= _LOWEST_PEAK and not _has_denser(cells, centre, _SMOOTHING, densities, i):
            peaks[i] = densities[i]


@helper
def _relative_velocity(cells: Cells, j: int, bulk: tuple) -> tuple[f32, f32, f32, f32]:
    """And its square."""
    u, v, w = cells.points[3, j] - bulk[0], cells.points[4, j] - bulk[1], cells.points[5, j] - bulk[2]
    return u, v, w, u * u + v * v + w * w


@helper
def _core(cells: Cells, centre: tuple) -> tuple[tuple, tuple]:
    """The mean position and velocity around a place, weighted as the density is."""
    near = around(cells, centre[0], centre[1], centre[2], _SMOOTHING)
    total = sum_x = sum_y = sum_z = u = v = w = 0.0
    for run in range(near.runs):
        first, last, x, y, z = run_of(cells, near, run)
        for j in span(first, last):
            dx, dy, dz = offset(cells, j, x, y, z)
            weight = _weight(dx * dx + dy * dy + dz * dz)
            total, sum_x, sum_y, sum_z = (
                total + weight,
                sum_x + weight * dx,
                sum_y + weight * dy,
                sum_z + weight * dz,
            )
            u, v, w = (
                u + weight * cells.points[3, j],
                v + weight * cells.points[4, j],
                w + weight * cells.points[5, j],
            )
    x, y, z = centre[0] + sum_x / total, centre[1] + sum_y / total, centre[2] + sum_z / total
    return (
        (wrapped(x, cells.size), wrapped(y, cells.size), wrapped(z, cells.size)),
        (f32(u / total), f32(v / total), f32(w / total)),
    )


@helper
def _enclosed(cells: Cells, centre: tuple, radius: float, bulk: tuple, fastest: f32) -> float:
    near, count = around(cells, centre[0], centre[1], centre[2], radius * (1 + _EDGE / 2)), 0.0
    middle, slope = f32(radius**2), f32(0.5 / (_EDGE * radius**2))
    for run in range(near.runs):
        (first, last, x, y, z), in_run = run_of(cells, near, run), f32(0)
        for j in padded_span(first, last):
            dx, dy, dz = offset(cells, j, x, y, z)
            inside = min(max(f32(0.5) + slope * (middle - dx * dx - dy * dy - dz * dz), f32(0)), f32(1))
            in_run += (
                inside if is_before(j, last) & (_relative_velocity(cells, j, bulk)[3] < fastest) else f32(0)
            )
        count += np.float64(in_run)
    return count


@helper
def _radius(
    cells: Cells, centre: tuple, bulk: tuple, fastest: f32, threshold: float, peaks: DeviceArray, peak: int
) -> float:
    """The first radius, going out, inside which the mean density is `threshold`, or 0.

    The radius that the enclosed particles would fill at that density lies between the present one and it.
    """
    radius = _INNERMOST
    while True:
        filled = (_enclosed(cells, centre, radius, bulk, fastest) / (4 * math.pi / 3 * threshold)) ** (1 / 3)
        if filled < radius * (1 + 2e-4):
            return filled if filled >= _INNERMOST else 0.0
        radius = filled
        if radius > _LARGE and _has_denser(cells, centre, radius / 2, peaks, peak):
            return 0.0


@helper
def _motion(cells: Cells, centre: tuple, radius: float, bulk: tuple, fastest: f32) -> tuple:
    """The members' mean velocity, and their dispersion along one axis."""
    near = around(cells, centre[0], centre[1], centre[2], radius)
    count = sum_u = sum_v = sum_w = squares = 0.0
    for run in range(near.runs):
        first, last, x, y, z = run_of(cells, near, run)
        for j in span(first, last):
            (dx, dy, dz), (u, v, w, squared) = offset(cells, j, x, y, z), _relative_velocity(cells, j, bulk)
            if dx * dx + dy * dy + dz * dz < radius * radius and squared < fastest:
                count, sum_u, sum_v, sum_w, squares = (
                    count + 1,
                    sum_u + u,
                    sum_v + v,
                    sum_w + w,
                    squares + squared,
                )
    count = max(count, 2.0)
    variance = max(squares - (sum_u**2 + sum_v**2 + sum_w**2) / count, 0.0) / (3 * (count - 1))
    return bulk[0] + sum_u / count, bulk[1] + sum_v / count, bulk[2] + sum_w / count, math.sqrt(variance)


@kernel
def _grow(
    share: Share,
    cells: Cells,
    peaks: DeviceArray,
    rows: DeviceArray,
    threshold: f32,
    circular: f32,
    spheres: DeviceArray,
) -> None:
    for i in items(share):
        centre = cells.points[0, rows[i]], cells.points[1, rows[i]], cells.points[2, rows[i]]
        bulk, fastest, radius = (f32(0), f32(0), f32(0)), _ANY_SPEED, 0.0
        for _ in range(2):
            centre, bulk = _core(cells, centre)
        # The second time leaves out the particles that only pass through.
        for attempt in range(2):
            if attempt == 0 or radius > 0:
                radius = _radius(cells, centre, bulk, fastest, threshold, peaks, rows[i])
                fastest = f32(_FASTEST * (circular * radius) ** 2)
        spheres[0, i], spheres[1, i], spheres[2, i] = centre
        spheres[3, i], spheres[4, i], spheres[5, i], spheres[DISPERSION, i] = _motion(
            cells, centre, radius, bulk, fastest
        )
        spheres[RADIUS, i], spheres[_PEAK, i] = radius, peaks[rows[i]]


@kernel
def _exclude(share: Share, cells: Cells, largest: f32, alive: DeviceArray, survives: DeviceArray) -> None:
    """A sphere yields to a denser one that is alive, if either holds the other's centre."""
    spheres = cells.points
    for i in items(share):
        near, own = around(cells, spheres[0, i], spheres[1, i], spheres[2, i], largest), spheres[_PEAK, i]
        for run in range(near.runs):
            first, last, x, y, z = run_of(cells, near, run)
            for j in span(first, last):
                dx, dy, dz = offset(cells, j, x, y, z)
                denser = spheres[_PEAK, j] > own or (spheres[_PEAK, j] == own and is_before(j, i))
                if (
                    denser
                    and alive[j]
                    and dx * dx + dy * dy + dz * dz < max(spheres[RADIUS, i], spheres[RADIUS, j]) ** 2
                ):
                    survives[i] = False


def _survivors(spheres: DeviceArray, size: float) -> DeviceArray:
    if not spheres.shape[1]:
        return xp.zeros(0, int)
    largest = float(spheres[RADIUS].max())
    cells, alive = sort_into_cells(spheres, size, max(largest, size / 128)), xp.ones(spheres.shape[1], bool)
    while True:  # Each round settles one more link of every chain of spheres.
        before, alive = alive, xp.ones_like(alive)
        _exclude(len(alive), cells, largest, before, alive)
        if (alive == before).all():
            return cells.order[alive]


def overdense_spheres(cells: Cells, threshold: float, circular: float) -> tuple[DeviceArray, DeviceArray]:
    """The spheres, largest first, and the particle at the peak of each.

    `threshold` is over the mean density, and `circular` is the circular speed of a sphere of radius 1.
    """
    count = len(cells.order)
    densities, peaks = xp.empty(count, f32), xp.zeros(count, f32)
    _densities(count, cells, densities)
    _keep_peaks(count, cells, densities, peaks)
    rows = xp.flatnonzero(peaks)
    spheres = xp.zeros((_PEAK + 1, len(rows)), f32)
    _grow(len(rows), cells, peaks, rows, threshold, circular, spheres)
    kept = xp.flatnonzero(4 * np.pi / 3 * threshold * spheres[RADIUS] ** 3 >= FEWEST_PARTICLES)
    kept = kept[_survivors(xp.ascontiguousarray(spheres[:, kept]), cells.size)]
    kept = kept[xp.argsort(-spheres[RADIUS, kept])]
    return spheres[:, kept], rows[kept]


@kernel
def _list_members(
    share: Share,
    cells: Cells,
    spheres: DeviceArray,
    fastest: DeviceArray,
    ends: DeviceArray,
    members: DeviceArray,
) -> None:
    """Advances each of `ends` by its sphere's members, which it lists if there is room."""
    for i in items(share):
        near = around(cells, spheres[0, i], spheres[1, i], spheres[2, i], spheres[RADIUS, i])
        bulk = spheres[3, i], spheres[4, i], spheres[5, i]
        for run in range(near.runs):
            first, last, x, y, z = run_of(cells, near, run)
            for j in span(first, last):
                dx, dy, dz = offset(cells, j, x, y, z)
                inside = dx * dx + dy * dy + dz * dz < spheres[RADIUS, i] ** 2
                if inside and (not len(fastest) or _relative_velocity(cells, j, bulk)[3] < fastest[i]):
                    if len(members):
                        members[ends[i]] = j
                    ends[i] += 1


def members_of(cells: Cells, spheres: DeviceArray, circular: float | None) -> tuple[DeviceArray, DeviceArray]:
    """The number of points in each sphere, and their rows, sphere by sphere. Any unit of length will do.

    With `circular`, the circular speed of a sphere of radius 1, those that only pass through are left out.
    Without it, the points need no velocities.
    """
    count = spheres.shape[1]
    fastest = xp.empty(0, f32) if circular is None else _FASTEST * (circular * spheres[RADIUS]) ** 2
    lengths = xp.zeros(count, np.int64)
    _list_members(count, cells, spheres, fastest, lengths, xp.empty(0, np.int32))
    members = xp.empty(int(lengths.sum()), np.int32)
    _list_members(count, cells, spheres, fastest, xp.cumsum(lengths) - lengths, members)
    return lengths, members
