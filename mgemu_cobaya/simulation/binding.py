"""Which members of a group are gravitationally bound to it."""

import math

import numpy as np
from numpy.typing import NDArray

from mgemu_cobaya.simulation.cells import as_rows, span
from mgemu_cobaya.simulation.device import DeviceArray, Share, f32, items, kernel, to_host, xp
from mgemu_cobaya.simulation.snapshot import NEWTON_G, Snapshot

# The potential of a larger group comes from at most this many of its members, which is good to about 1%.
_MAX_SOURCES = 3000


@kernel
def _inverse_distances(
    share: Share,
    targets: DeviceArray,
    groups: DeviceArray,
    sources: DeviceArray,
    starts: DeviceArray,
    softening: f32,
    means: DeviceArray,
) -> None:
    """The mean over the sources of each target's group, Plummer-softened. None attracts itself."""
    for i in items(share):
        x, y, z, total = targets[0, i], targets[1, i], targets[2, i], f32(0)
        first, last = starts[groups[i]], starts[groups[i] + 1]
        for j in span(first, last):
            dx, dy, dz = sources[0, j] - x, sources[1, j] - y, sources[2, j] - z
            squared = dx * dx + dy * dy + dz * dz
            total += f32(squared > 0) / f32(math.sqrt(squared + softening * softening))
        means[i] = total / (last - first)


def bind_groups(
    snapshot: Snapshot, rows: NDArray[np.intp], lengths: NDArray[np.intp], strength: float = 1.0
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """`rows` lists the groups one after another. Returns them with each group's bound members first, from
    the deepest outwards, and the number of those.

    Members whose kinetic energy, with the Hubble flow, exceeds `strength` times the depth of the others'
    Newtonian potential are dropped, until none is left to drop.
    """
    box, count = snapshot.box, len(lengths)
    if snapshot.velocities is None:
        raise ValueError("binding needs the particles' velocities")
    if box.softening is None:
        raise ValueError("binding needs the simulation's softening length, and its files do not give it")
    if not count:
        return rows, lengths
    all_groups, positions = (
        xp.asarray(np.repeat(np.arange(count), lengths)),
        as_rows(snapshot.positions[rows]),
    )
    positions -= positions[:, xp.asarray(np.cumsum(lengths) - lengths)[all_groups]]
    positions -= box.size * xp.rint(positions / box.size)
    velocities = as_rows(snapshot.velocities[rows]) + box.hubble_flow * positions
    scale = strength * NEWTON_G * snapshot.particle_mass * (1 + box.z)
    depths, members = xp.zeros(len(rows), f32), xp.arange(len(rows))  # The depth is 0 once it is dropped.
    while len(members):
        groups, targets = all_groups[members], xp.ascontiguousarray(positions[:, members])
        sizes = xp.bincount(groups, minlength=count)
        ranks = xp.arange(len(members)) - (xp.cumsum(sizes) - sizes)[groups]
        is_source = ranks % (1 + (sizes - 1) // _MAX_SOURCES)[groups] == 0
        sources, means = xp.ascontiguousarray(targets[:, is_source]), xp.empty(len(members), f32)
        starts = xp.searchsorted(groups[is_source], xp.arange(count + 1))
        _inverse_distances(len(members), targets, groups, sources, starts, box.softening, means)
        order = xp.argsort(groups - means * (box.softening / 2))  # by group, and then by depth
        members, depth = members[order], scale * means[order] * sizes[groups]
        # The core sets the frame: the mean of two bridged haloes would unbind both.
        core_sizes = xp.minimum(xp.maximum(sizes // 4, 10), sizes)
        in_core, energy = ranks < core_sizes[groups], 0
        for component in velocities[:, members]:
            frame = xp.bincount(groups, component * in_core, count) / xp.maximum(core_sizes, 1)
            energy += (component - frame[groups]) ** 2 / 2
        bound = energy < depth
        depths[members] = depth * bound
        # With a noisy potential, a few members of a large group would drop in every round.
        unsettled = xp.bincount(groups, 1.0 - bound, count) > sizes // _MAX_SOURCES
        members = members[bound & unsettled[groups]]
    order = xp.argsort(all_groups - depths / (2 * depths.max() + 1))
    return rows[to_host(order)], to_host(xp.bincount(all_groups, 1.0 * (depths > 0), count)).astype(np.intp)


def bound_members(snapshot: Snapshot, rows: NDArray[np.intp], strength: float = 1.0) -> NDArray[np.intp]:
    """The bound ones of one group's `rows`."""
    ordered, (count,) = bind_groups(snapshot, rows, np.array([rows.size]), strength)
    return ordered[:count]
