"""The cell list: points of a periodic box, sorted so that a kernel finds those near a place.

Cells are ordered with z fastest, so the neighbours in one column are a run of consecutive points:

    near = around(cells, x, y, z, reach)
    for run in range(near.runs):
        first, last, x0, y0, z0 = run_of(cells, near, run)
        for j in span(first, last):
            dx, dy, dz = offset(cells, j, x0, y0, z0)

This visits every point within reach, and some beyond it.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mgemu_cobaya.simulation.device import (
    VECTOR,
    DeviceArray,
    Share,
    atomic_add,
    f32,
    helper,
    items,
    kernel,
    xp,
)

Point = tuple[np.float32, np.float32, np.float32]
Run = tuple[int, int, float, float, float]


class Cells(NamedTuple):
    """Points in the order of their cells.

    Attributes
    ----------
    points
        Shape (row, point + `VECTOR`): x, y, z, and whatever else the points carry. The end is padding.
    order
        Where each point was before the sorting.
    start
        The first point of each cell, and then the number of points.
    across, along
        The number of cells in x and in y, and in z.
    """

    points: DeviceArray
    order: DeviceArray
    start: DeviceArray
    size: float
    across: int
    along: int


def as_rows(*columns: NDArray) -> DeviceArray:
    """Arrays of shape (point,) or (point, n), as rows of one array on the device."""
    tables = [column[:, None] if column.ndim == 1 else column for column in columns]
    rows, filled = xp.empty((sum(table.shape[1] for table in tables), len(tables[0])), f32), 0
    for table in tables:
        rows[filled : filled + table.shape[1]] = xp.asarray(table).T
        filled += table.shape[1]
    return rows


@helper
def wrapped(x: float, size: float) -> np.float32:
    inside = f32(x - size * math.floor(x / size))
    return inside if 0 <= inside < size else f32(0)


@helper
def _index(x: float, count: int, size: float) -> int:
    return min(int(x * (count / size)), count - 1)


@kernel
def _rank_in_cells(share: Share, cells: Cells, cell_of: DeviceArray) -> None:
    points, size, across, along = cells.points, cells.size, cells.across, cells.along
    for i in items(share):
        for axis in range(3):
            points[axis, i] = wrapped(points[axis, i], size)
        column = _index(points[0, i], across, size) * across + _index(points[1, i], across, size)
        cell_of[i] = column * along + _index(points[2, i], along, size)
        cells.order[i] = atomic_add(cells.start, cell_of[i] + 1, 1)


@kernel
def _place(share: Share, unsorted: Cells, cell_of: DeviceArray, cells: Cells) -> None:
    for i in items(share):
        place = cells.start[cell_of[i]] + unsorted.order[i]
        cells.order[place] = i
        for row in range(len(cells.points)):
            cells.points[row, place] = unsorted.points[row, i]


def sort_into_cells(
    points: DeviceArray, size: float, width: float, height: float | None = None, count: int | None = None
) -> Cells:
    """Wrap the first `count` of `points`, in place, and sort them into cells at least so wide and high."""
    count = points.shape[1] if count is None else count
    if count >= 2**31 - VECTOR:
        raise ValueError(f"{count} points are more than the limit of 2^31")
    across, along = (max(int(size / length), 1) for length in (width, height or width))
    rank, cell_of, order = (xp.empty(count, np.int32) for _ in range(3))
    unsorted = Cells(points, rank, xp.zeros(across**2 * along + 1, np.int32), float(size), across, along)
    _rank_in_cells(count, unsorted, cell_of)
    cells = unsorted._replace(
        points=xp.empty((len(points), count + VECTOR), f32),
        order=order,
        start=xp.cumsum(unsorted.start, dtype=np.int32),
    )
    cells.points[:, count:] = 0
    _place(count, unsorted, cell_of, cells)
    return cells


class Near(NamedTuple):
    """A sphere or a cylinder along z, and the columns of cells that it may touch."""

    x: float
    y: float
    z: float
    reach: float
    depth: float
    first_x: int
    first_y: int
    columns_y: int
    other_image: int
    runs: int


@helper
def cylinder(cells: Cells, x: Any, y: Any, z: Any, reach: Any, depth: Any) -> Near:
    """To `depth` on either side, or a sphere if that is 0. Neither length may pass half the box."""
    x, y, z, reach, depth = np.float64(x), np.float64(y), np.float64(z), np.float64(reach), np.float64(depth)
    scale, height = cells.across / cells.size, depth if depth > 0 else reach
    first_x, first_y = int(math.floor((x - reach) * scale)), int(math.floor((y - reach) * scale))  # noqa: RUF046
    columns_x, columns_y = int((x + reach) * scale) + 1 - first_x, int((y + reach) * scale) + 1 - first_y
    image = -1 if z < height else 1 if z + height >= cells.size else 0
    runs = columns_x * columns_y * (1 + abs(image))
    return Near(x, y, z, reach, depth, first_x, first_y, columns_y, image, runs)


@helper
def around(cells: Cells, x: Any, y: Any, z: Any, reach: Any) -> Near:
    return cylinder(cells, x, y, z, reach, 0.0)


@helper
def column_of(near: Near, run: int) -> tuple[int, int]:
    """The indices in x and y of a run's column. They may lie outside the box."""
    column = np.uint32(run >> abs(near.other_image))
    row = np.int64(column // np.uint32(near.columns_y))
    return near.first_x + row, near.first_y + np.int64(column) - row * near.columns_y  # type: ignore[return-value]


@helper
def runs_of_own_column(cells: Cells, near: Near) -> tuple[int, int]:
    """The first of them, and the one after the last."""
    i, j = _index(near.x, cells.across, cells.size), _index(near.y, cells.across, cells.size)
    column, images = (i - near.first_x) * near.columns_y + j - near.first_y, 1 + abs(near.other_image)
    return column * images, (column + 1) * images


@helper
def run_of(cells: Cells, near: Near, run: int) -> Run:
    """The points of one column, and the periodic image of the centre that lies beside them."""
    size, across, along = cells.size, cells.across, cells.along
    (i, j), image, width = column_of(near, run), (run & 1) * near.other_image, size / across
    gap_x = max(abs((i + 0.5) * width - near.x) - width / 2, 0.0)
    gap_y = max(abs((j + 0.5) * width - near.y) - width / 2, 0.0)
    room = near.reach**2 - gap_x**2 - gap_y**2
    height, z = near.depth if near.depth > 0 else math.sqrt(max(room, 0.0)), near.z - image * size
    lowest = min(int(max(z - height, 0.0) * (along / size)), along)
    highest = min(int(max((z + height) * (along / size) + 1, 0.0)), along) if room > 0 else lowest
    wrap_x, wrap_y = int(i >= across) - int(i < 0), int(j >= across) - int(j < 0)
    base = ((i - wrap_x * across) * across + j - wrap_y * across) * along
    first, last = cells.start[np.uint64(base + lowest)], cells.start[np.uint64(base + highest)]
    return np.int64(first), np.int64(last), near.x - wrap_x * size, near.y - wrap_y * size, z  # type: ignore[return-value]


@helper
def span(first: int, last: int) -> range:
    """Unsigned, which spares each use as an index the test for a negative one."""
    return range(np.uint64(first), np.uint64(max(first, last)))


@helper
def padded_span(first: int, last: int) -> range:
    """For a loop that vectorises. It runs past `last`, so it must drop the points that fail `is_before`."""
    return span(first, first + (last - first + VECTOR - 1) // VECTOR * VECTOR)


@helper
def is_before(j: int, last: int) -> np.bool_:
    return np.int32(j) < np.int32(last)


@helper
def offset(cells: Cells, j: int, x: float, y: float, z: float) -> Point:
    return cells.points[0, j] - f32(x), cells.points[1, j] - f32(y), cells.points[2, j] - f32(z)
