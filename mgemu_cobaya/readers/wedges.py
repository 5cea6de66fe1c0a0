"""Multipoles from cells in s and mu, as Corrfunc counts pairs in them and pycorr can save xi in them."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.polynomial import Legendre

from mgemu_cobaya.numerics.arrays import Array
from mgemu_cobaya.numerics.options import Options
from mgemu_cobaya.readers.bins import bin_edges
from mgemu_cobaya.readers.files import read_table
from mgemu_cobaya.readers.tables import Table

COUNT_KEYS = ("n_galaxies", "box_size", "n_randoms", "DR", "RR")
_ROUNDING = 0.06  # of a bin's width in mu


def project_wedges(options: Options, table: Table, ells: Sequence[int]) -> tuple[dict[str, Array], float]:
    """The columns of a table with a row for each shell, and the number of cells from mu = 0 to 1.

    The columns are the radii as they were given, and each xi_ell.
    """
    cells, mu_edges = _cells(options, table)
    shells: dict[str, Array] = {role: cells[role][:, 0] for role in ("lower", "upper") if role in cells}
    if "radius" in cells:  # An empty cell has a mean radius of 0 or NaN.
        shells["radius"] = np.fmax.reduce(cells["radius"], axis=1)
    if ("pairs" in cells) == ("value" in cells):
        raise ValueError("beside the column `mu`, give either `value`, which is xi(s, mu), or `pairs`")
    if "value" in cells and (stray := options.keys() & COUNT_KEYS):
        raise ValueError(f"`{min(stray)}` belongs to a table that has the column `pairs`")
    xi = cells["value"] if "value" in cells else _estimate(options, cells, shells)
    weights = {ell: np.diff(Legendre.basis(ell).integ()(mu_edges)) / np.ptp(mu_edges) for ell in ells}
    multipoles = {f"xi_{ell}": (2 * ell + 1) * xi @ weights[ell] for ell in ells}
    return shells | multipoles, xi.shape[1] / float(np.ptp(mu_edges))


def _cells(options: Options, table: Table) -> tuple[dict[str, Array], Array]:
    """Each column in the shape (s, mu), and the edges in mu."""
    named = options["columns"]
    if stray := named.keys() - {"radius", "lower", "upper", "mu", "value", "pairs", "weight"}:
        raise ValueError(
            f"the column `{min(stray)}` does not go with `mu`: give the multipoles' `covariance`"
        )
    columns = {
        role: table.numbers(i, options.get("missing", ())) for role, i in table.positions(named).items()
    }
    unused = table.find(["weightavg"]) if "pairs" in named and "weight" not in named else {}
    if unused and not np.isin(table.numbers(min(unused["weightavg"])), (0, 1)).all():
        raise ValueError(f"the pairs in {table.source} are weighted: give the column `weight`")
    mu = columns["mu"]
    count = int(np.append(np.diff(mu) <= 0, True).argmax()) + 1
    if count > 1 and mu.size % count == 0:
        edges = np.linspace(-1.0 if mu[0] < 0 else 0.0, 1.0, count + 1)
        within_bin = (mu.reshape(-1, count) - edges[:-1]) / (edges[1] - edges[0])
        if any(np.abs(within_bin - place).max() < _ROUNDING for place in (0.0, 0.5, 1.0)):
            return {role: column.reshape(-1, count) for role, column in columns.items()}, edges
    raise ValueError(
        f"the rows of {table.source} must run, for each s in turn, through the same even bins in mu "
        "from 0 or -1 to 1, and the column `mu` must hold their edges or middles. Multipoles need them all"
    )


def _estimate(options: Options, cells: Mapping[str, Array], shells: dict[str, Array]) -> Array:
    """xi(s, mu), from counts that hold each pair of one catalogue twice, as Corrfunc's do."""
    given = options.keys() & COUNT_KEYS
    if given not in ({"n_galaxies", "box_size"}, {"n_galaxies", "n_randoms", "DR", "RR"}):
        raise ValueError(
            "pair counts need `n_galaxies`, and either the `box_size` of a periodic box, or `n_randoms` "
            "with the files `DR` and `RR`"
        )
    galaxies = options["n_galaxies"]
    dd = _counts(cells) / (galaxies * (galaxies - 1))
    if "box_size" in options:
        lower, upper = bin_edges(options.get("bins"), None, shells | {"value": dd[:, 0]})
        volumes = 4 / 3 * math.pi * (upper**3 - lower**3) / dd.shape[1]
        return dd * options["box_size"] ** 3 / volumes[:, None] - 1

    def with_randoms(key: str) -> Array:
        other = _cells(options, read_table({**options, "file": options[key]}))[0]
        same = (role for role in ("lower", "upper") if role in cells)
        if other["mu"].shape != dd.shape or not all(np.allclose(other[role], cells[role]) for role in same):
            raise ValueError(f"`{key}` has other bins than `file`")
        return _counts(other) / options["n_randoms"]

    dr, rr = with_randoms("DR") / galaxies, with_randoms("RR") / (options["n_randoms"] - 1)
    return (dd - 2 * dr + rr) / np.where(rr > 0, rr, np.nan)  # Landy & Szalay (1993)


def _counts(cells: Mapping[str, Array]) -> Array:
    if (cells["pairs"] < 0).any():
        raise ValueError("the column `pairs` holds a negative number, so it is not a count")
    if "weight" in cells and not cells["weight"].any():
        raise ValueError("the column `weight` is all zero, as it is for pairs without weights: leave it out")
    return cells["pairs"] * cells.get("weight", 1.0)
