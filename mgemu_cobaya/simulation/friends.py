"""Friends-of-friends groups, by a union of trees that many threads can grow at once."""

import numpy as np

from mgemu_cobaya.simulation.cells import Cells, around, offset, run_of, span
from mgemu_cobaya.simulation.device import (
    DeviceArray,
    Share,
    atomic_add,
    compare_and_swap,
    f32,
    helper,
    items,
    kernel,
    xp,
)


@helper
def _root(parents: DeviceArray, i: int) -> np.int32:
    """On the way up, each particle is tied to its grandparent."""
    here, above = np.int32(i), parents[i]
    while above != here:
        if parents[above] != above:
            parents[here] = parents[above]
        here, above = above, parents[above]
    return here


@helper
def _join(parents: DeviceArray, i: int, j: int) -> None:
    """The later root goes under the earlier one, unless another thread has just moved it."""
    first, second = _root(parents, i), _root(parents, j)
    while first != second:
        first, later = min(first, second), max(first, second)
        found = compare_and_swap(parents, later, later, first)
        second = first if found == later else found


@kernel
def _link(share: Share, cells: Cells, length: f32, parents: DeviceArray) -> None:
    for i in items(share):
        near = around(cells, cells.points[0, i], cells.points[1, i], cells.points[2, i], length)
        for run in range(near.runs):
            first, last, x, y, z = run_of(cells, near, run)
            for j in span(first, min(last, i)):
                dx, dy, dz = offset(cells, j, x, y, z)
                if dx * dx + dy * dy + dz * dz < length * length and parents[j] != parents[i]:
                    _join(parents, i, np.int64(j))


def group_labels(cells: Cells, length: float) -> DeviceArray:
    """For each of the sorted points, the first one that a chain of links shorter than `length` reaches."""
    parents = xp.arange(len(cells.order), dtype=np.int32)
    _link(len(parents), cells, float(length), parents)
    while ((above := parents[parents]) != parents).any():
        parents = above
    return parents


@kernel
def _count_members(share: Share, labels: DeviceArray, sizes: DeviceArray) -> None:
    for i in items(share):
        atomic_add(sizes, labels[i], 1)


def group_sizes(labels: DeviceArray) -> DeviceArray:
    """The number of points that have each label.

    CuPy's bincount would keep hundreds of copies of these, and in CuPy 13 its index into them overflows.
    """
    sizes = xp.zeros_like(labels)
    _count_members(len(labels), labels, sizes)
    return sizes
