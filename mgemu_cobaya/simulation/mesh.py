"""Fields on a periodic cubic mesh. Lengths are in cells, and node i lies at i."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mgemu_cobaya.numerics.arrays import Array
from mgemu_cobaya.simulation.cells import as_rows
from mgemu_cobaya.simulation.device import (
    DeviceArray,
    Share,
    along,
    atomic_add,
    f32,
    helper,
    irfftn,
    items,
    kernel,
    line_kernel,
    rfftn,
    tallies,
    tally,
    to_host,
    xp,
)
from mgemu_cobaya.simulation.snapshot import Snapshot

Field = NDArray[np.float32]

_BATCH = 2**22  # particles


@helper
def _node(i: int, n: int) -> np.uint32:
    return np.uint32(i + n if i < 0 else i - n if i >= n else i)


@helper
def _cloud(points: DeviceArray, p: int, corner: int, n: int) -> tuple:
    """One of the eight nodes around a point, and its cloud-in-cell weight."""
    x, y, z = points[0, p], points[1, p], points[2, p]
    i, j, k = int(x) + (corner >> 2), int(y) + (corner >> 1 & 1), int(z) + (corner & 1)
    weight = (f32(1) - abs(x - f32(i))) * (f32(1) - abs(y - f32(j))) * (f32(1) - abs(z - f32(k)))
    return _node(i, n), _node(j, n), _node(k, n), weight


@kernel
def deposit(share: Share, points: DeviceArray, mass: f32, field: DeviceArray) -> None:
    for p in items(share):
        for corner in range(8):
            i, j, k, weight = _cloud(points, p, corner, len(field))
            atomic_add(field, (i, j, k), mass * weight)


@kernel
def read_field(share: Share, field: DeviceArray, points: DeviceArray, values: DeviceArray) -> None:
    for p in items(share):
        total = f32(0)
        for corner in range(8):
            i, j, k, weight = _cloud(points, p, corner, len(field))
            total += weight * field[i, j, k]
        values[p] = total


@kernel
def add_gradient(
    share: Share, field: DeviceArray, points: DeviceArray, factor: f32, vectors: DeviceArray
) -> None:
    """vectors += factor * the gradient, by the stencil (1, -8, 0, 8, -1) / 12 at the cloud's nodes."""
    n = len(field)
    for p in items(share):
        x = y = z = f32(0)
        for corner in range(8):
            i, j, k, weight = _cloud(points, p, corner, n)
            for step in range(1, 3):
                stencil = weight * (f32(8 / 12) if step == 1 else f32(-1 / 12))
                x += stencil * (field[_node(int(i) + step, n), j, k] - field[_node(int(i) - step, n), j, k])
                y += stencil * (field[i, _node(int(j) + step, n), k] - field[i, _node(int(j) - step, n), k])
                z += stencil * (field[i, j, _node(int(k) + step, n)] - field[i, j, _node(int(k) - step, n)])
        vectors[0, p] += factor * x
        vectors[1, p] += factor * y
        vectors[2, p] += factor * z


def _contrast(positions: Field, box_size: float, n: int, origin: Array, nearest: bool) -> DeviceArray:
    field = xp.zeros((n, n, n), f32)
    for first in range(0, len(positions), _BATCH):
        points = (as_rows(positions[first : first + _BATCH]) - xp.asarray(origin)[:, None]) * (n / box_size)
        points = ((xp.rint(points) if nearest else points) % n).astype(f32)
        deposit(points.shape[1], points, n**3 / len(positions), field)
    field -= 1
    return field


def density_contrast(
    positions: Field, box_size: float, n: int, origin: Array | None = None, nearest: bool = False
) -> Field:
    """Shape (n, n, n), by cloud-in-cell or nearest grid point, with the first node at `origin`."""
    return to_host(_contrast(positions, box_size, n, np.zeros(3) if origin is None else origin, nearest))


# A padded field repeats its opposite faces in one more layer of nodes, so that a stencil need not wrap.
INSIDE = (slice(1, -1),) * 3


def wrap_padding(padded: DeviceArray) -> None:
    for axis in range(3):
        faces = padded.swapaxes(0, axis)
        faces[0], faces[-1] = faces[-2], faces[1]


@helper
def line_of(line: int, n: int) -> tuple[int, int]:
    return line // n, line % n


@helper
def laplacian_at(padded: DeviceArray, i: int, j: int, k: int) -> f32:
    """At node (i, j, k) of the field inside."""
    here = padded[i + 1, j + 1, k + 1]
    x = (padded[i, j + 1, k + 1] - here) + (padded[i + 2, j + 1, k + 1] - here)
    y = (padded[i + 1, j, k + 1] - here) + (padded[i + 1, j + 2, k + 1] - here)
    return x + y + (padded[i + 1, j + 1, k] - here) + (padded[i + 1, j + 1, k + 2] - here)


@line_kernel
def _laplacian(share: Share, padded: DeviceArray, factor: f32, out: DeviceArray) -> None:
    n = len(padded) - 2
    for line in items(share):
        i, j = line_of(line, n)
        for k in along(n):
            out[i, j, k] = factor * laplacian_at(padded, i, j, k)


def laplacian(padded: DeviceArray, factor: float) -> DeviceArray:
    """`factor` times the seven-point Laplacian of the field inside."""
    out = xp.empty((len(padded) - 2,) * 3, f32)
    _laplacian(len(out) ** 2, padded, factor, out)
    return out


@line_kernel
def _squared_gradient(share: Share, field: DeviceArray, sums: DeviceArray) -> None:
    n = len(field) - 1
    for line in items(share):
        (i, j), total = line_of(line, n), f32(0)
        for k in along(n):
            here = field[i, j, k]
            x, y, z = field[i + 1, j, k] - here, field[i, j + 1, k] - here, field[i, j, k + 1] - here
            total += x * x + y * y + z * z
        tally(sums, (share.lane % len(sums), 0), total)


def squared_gradient(field: DeviceArray) -> float:
    """The sum of |gradient|^2 over the mesh, without the links that wrap around."""
    sums = tallies(1)
    _squared_gradient((len(field) - 1) ** 2, field, sums)
    return float(sums.sum())


def modes(n: int, library: Any = np) -> tuple[DeviceArray, ...]:
    """Wavenumbers over the fundamental one, along each axis, shaped to broadcast to a real FFT."""
    full = library.asarray(np.rint(np.fft.fftfreq(n) * n).astype(np.int32))
    return full[:, None, None], full[:, None], library.arange(n // 2 + 1, dtype=np.int32)


def squared_modes(n: int, library: Any = np) -> DeviceArray:
    """(k / fundamental)^2. An isotropic filter is a short table, indexed by this."""
    x, y, z = modes(n, library)
    return x**2 + y**2 + z**2


def filtered(field: DeviceArray, factors: DeviceArray) -> DeviceArray:
    transform = rfftn(field)
    transform *= factors
    return irfftn(transform, overwrite_x=True)


@lru_cache(maxsize=1)
def greens_function(n: int) -> DeviceArray:
    """Of the seven-point Laplacian."""
    x, y, z = ((-4 * xp.sin(np.pi * m / n) ** 2).astype(f32) for m in modes(n, xp))
    eigenvalues = x + y + z
    eigenvalues[0, 0, 0] = np.inf
    return 1 / eigenvalues


def inverse_laplacian(source: DeviceArray) -> DeviceArray:
    """The field whose seven-point Laplacian is `source` less its mean."""
    return filtered(source, greens_function(len(source)))


def power_by_mode(snapshot: Snapshot, n: int) -> tuple[Array, Array, Array]:
    """For each whole (k / fundamental)^2: k in h/Mpc, the number of modes, and the sum of their power."""
    size = snapshot.box.size
    power = xp.abs(rfftn(_contrast(snapshot.positions, size, n, np.zeros(3), False), norm="forward")) ** 2
    x, y, z = modes(n, xp)
    for along_axis in (x, y, z):
        power /= (xp.sinc(along_axis / n) ** 4).astype(f32)
    copies, sums = (
        xp.broadcast_to(xp.where(z > 0, 2.0, 1.0), power[0].shape),
        xp.zeros((2, 3 * n**2 // 4 + 1)),
    )
    for plane in range(n):  # -k is not stored
        squared = (x[plane] ** 2 + y**2 + z**2).ravel()
        sums[0] += xp.bincount(squared, copies.ravel(), sums.shape[1])
        sums[1] += xp.bincount(squared, (copies * power[plane]).ravel(), sums.shape[1])
    counts, totals = to_host(sums)
    return 2 * np.pi / size * np.sqrt(np.arange(counts.size)), counts, size**3 * totals


def power_spectrum(snapshot: Snapshot, n: int) -> tuple[Array, Array]:
    """The power spectrum in shells one fundamental wide, to half the Nyquist wavenumber.

    The cloud-in-cell window is divided out. Shot noise is left in.

    Parameters
    ----------
    snapshot
        The particles.
    n
        The cells on a side of the mesh.

    Returns
    -------
    k : ndarray
        The mean wavenumber of each shell in h/Mpc, shape (shells,).
    power : ndarray
        In (Mpc/h)^3, shape (shells,).
    """
    k, counts, totals = power_by_mode(snapshot, n)
    shell = np.rint(k / k[1]).astype(int)
    count, k_sum, total = (
        np.bincount(shell, weights)[1 : n // 4 + 1] for weights in (counts, counts * k, totals)
    )
    return k_sum / count, total / count
