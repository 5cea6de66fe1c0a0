"""The section `multipoles`: one table that holds several orders, split into a probe for each."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mgemu_cobaya.numerics.arrays import Array
from mgemu_cobaya.numerics.options import Options
from mgemu_cobaya.probes import MULTIPOLE_KINDS, MULTIPOLES
from mgemu_cobaya.probes.multipoles import multipole_kind
from mgemu_cobaya.readers.covariances import Block, read_covariance
from mgemu_cobaya.readers.tables import Table
from mgemu_cobaya.readers.wedges import COUNT_KEYS, project_wedges

_RADII = ("radius", "lower", "upper")
_SAME_ERROR = 0.3  # in ln sigma: the errors and the covariance may be separate estimates
_ROUGH, _ROUGHER = 0.25, 3.0  # the rms second difference of ln sigma, and its ratio between two readings
_FEWEST_BINS = 4


class Order(NamedTuple):
    """One multipole: its rows, their options, and their places among all the section's values."""

    table: Table
    options: dict[str, Any]
    places: np.ndarray


def split_multipoles(top: dict[str, Any], tables: dict[str, Table], blocks: list[Block]) -> None:
    """Replace the section by its probes, in all three arguments."""
    options, table = top.pop(MULTIPOLES), tables.pop(MULTIPOLES)
    named = options.get("columns", {})
    if "mu" in named:
        options, table = _projected(options, table)
    elif stray := options.keys() & COUNT_KEYS or named.keys() & {"pairs", "weight"}:
        raise ValueError(f"`{min(stray)}` belongs to a table that has the column `mu`")
    orders = _by_rows(options, table) if "ell" in named else _by_columns(options, table)
    if twice := orders.keys() & top.keys():
        raise ValueError(f"{min(twice)} is described on its own too: give it once")
    if "covariance" in options:
        size = len(table) * (1 if "ell" in named else len(orders))
        blocks.append(_shared_covariance(options["covariance"], orders, size, "ell" in named))
    for kind, order in orders.items():
        top[kind], tables[kind] = order.options, order.table
    for i, block in enumerate(blocks):
        if (whole := block.places.get(MULTIPOLES)) is not None:
            places = {kind: whole[order.places] for kind, order in orders.items()}
            others = {kind: rows for kind, rows in block.places.items() if kind != MULTIPOLES}
            blocks[i] = block._replace(places=others | places)


def _projected(options: Options, table: Table) -> tuple[Options, Table]:
    if stray := options.keys() & {"rp_cut", "mu_bins"}:
        raise ValueError(
            f"`{max(stray)}` says how a table of multipoles was made, and this one has cells in mu"
        )
    columns, mu_bins = project_wedges(options, table, options.get("ells", (0, 2, 4)))
    shells = replace(table, cells=list(columns.values()), headers=[list(columns)])
    return {**options, "columns": {role: role for role in columns}, "mu_bins": mu_bins}, shells


def _of_order(options: Options, value: object, error: object) -> dict[str, Any]:
    columns = {role: column for role, column in options["columns"].items() if role in _RADII}
    columns |= {"value": value} | ({} if error is None else {"error": error})
    shared = {key: option for key, option in options.items() if key != "covariance"}
    return shared | {"columns": columns}


def _by_columns(options: Options, table: Table) -> dict[str, Order]:
    named = options.get("columns", {})
    kinds = [kind for kind in MULTIPOLE_KINDS if kind in named]
    if not kinds or named.keys() & {"value", "error"}:
        raise ValueError(
            "`columns` must name xi_0, xi_2 or xi_4, with any of error_0, error_2 and error_4; "
            "or else `value` and either `ell` or `mu`"
        )
    if "ells" in options and {*map(multipole_kind, options["ells"])} != {*kinds}:
        raise ValueError("`ells` differs from the multipoles that `columns` names: leave it out")
    table.positions(named)  # No column may serve two orders.
    return {
        kind: Order(
            table,
            _of_order(options, named[kind], named.get(kind.replace("xi", "error"))),
            i * len(table) + np.arange(len(table)),
        )
        for i, kind in enumerate(kinds)
    }


def _by_rows(options: Options, table: Table) -> dict[str, Order]:
    named = options["columns"]
    if "value" not in named or named.keys() - {*_RADII, "ell", "value", "error"}:
        raise ValueError("beside the column `ell`, give one `value` and at most one `error`")
    ells = table.numbers(table.positions(named)["ell"])
    orders = {}
    for ell in sorted(set(options.get("ells", ells))):
        kind, rows = multipole_kind(ell), np.flatnonzero(ells == ell)
        if not rows.size:
            raise ValueError(f"{table.source} has no row with ell = {ell:g}")
        orders[kind] = Order(table.take(rows), _of_order(options, named["value"], named.get("error")), rows)
    return orders


def _shared_covariance(options: Options, orders: Mapping[str, Order], size: int, by_rows: bool) -> Block:
    """It follows the table's rows, or else holds one multipole after another."""
    block = read_covariance(options, {MULTIPOLES: size})
    if options.keys() & {"order", "interleaved"}:
        listed = options.get("order", list(orders))
        if by_rows:
            raise ValueError("beside the column `ell`, the covariance follows the table's rows")
        if sorted(listed) != list(orders):
            raise ValueError(f"the covariance's `order` must list each of {', '.join(orders)} once")
        rows: np.ndarray = np.arange(size)
        rows = (
            rows.reshape(-1, len(orders)).T if options.get("interleaved") else rows.reshape(len(orders), -1)
        )
        block = block._replace(places={MULTIPOLES: np.ravel([rows[listed.index(kind)] for kind in orders])})

    variances = block.matrix.diagonal()
    is_correlation, errors = np.allclose(variances, 1, rtol=0, atol=1e-6), np.ones(size)
    for kind, (table, own, places) in orders.items():
        rows = block.places[MULTIPOLES][places]
        if "error" in own["columns"]:
            errors[rows] = table.numbers(table.positions(own["columns"]).pop("error"), own.get("missing", ()))
            del own["columns"]["error"]
            squares, slack = errors[rows] ** 2, np.exp(2 * _SAME_ERROR)
            differ = (squares > slack * variances[rows]) | (variances[rows] > slack * squares)
            if differ.mean() > 0.25 and not is_correlation:
                raise ValueError(
                    f"the errors of {kind} are not those of the covariance, which may be in another order: "
                    "set its `order` or `interleaved`"
                )
        elif is_correlation:
            raise ValueError(f"`covariance` is a correlation matrix, which needs the errors of {kind} too")
    return block._replace(matrix=block.matrix * np.outer(errors, errors)) if is_correlation else block


def check_covariance_order(covariance: Array, rows: Mapping[str, slice], radii: Mapping[str, Array]) -> None:
    """Refuse a covariance whose errors cannot be those of these multipoles, in the order given.

    True errors fall smoothly with s. The monopole's are the smallest where shot noise leads, and the most
    correlated where sample variance does.
    """
    kinds = [kind for kind in MULTIPOLE_KINDS if kind in rows and radii[kind].size >= _FEWEST_BINS]
    blocks = [covariance[rows[kind], rows[kind]] for kind in kinds]
    # Errors without correlations may be a share of the signal, which follows none of these rules.
    if not blocks or not all((one.diagonal() > 0).all() and np.triu(one, 1).any() for one in blocks):
        return
    ln_errors = [0.5 * np.log(one.diagonal()) for one in blocks]
    faults = [
        f"the errors of {kind} grow with s, as they also do in a precision matrix, or in that of s^2 xi"
        for kind, curve in zip(kinds, ln_errors, strict=True)
        if np.median(np.diff(curve)) > 0 and curve[-1] > curve[0] + 1
    ]
    if len(kinds) > 1 and all(np.array_equal(radii[a], radii[b]) for a, b in pairwise(kinds)):
        read = np.array(ln_errors)
        others = read.reshape(-1, len(kinds)).T, read.T.reshape(read.shape)
        rough, *of_others = (np.sqrt(np.square(np.diff(one, 2)).mean()) for one in (read, *others))
        if rough > max(_ROUGH, _ROUGHER * min(of_others)):
            faults.insert(0, "the errors jump from bin to bin, as they do if `interleaved` is wrong")
        ties = [
            np.mean(one.diagonal(1) / np.sqrt(one.diagonal()[1:] * one.diagonal()[:-1])) for one in blocks
        ]
        faults += [
            f"the errors of {kind} are smaller and more correlated than those of {kinds[0]}"
            for kind, curve, tie in zip(kinds, read, ties, strict=True)
            if kinds[0] == MULTIPOLE_KINDS[0] and np.median(curve - read[0]) < 0 and tie > ties[0]
        ]
    if faults:
        raise ValueError(
            f"the covariance seems to be in another order than the multipoles: {faults[0]}. State its "
            "`order` or `interleaved`, or put `ignore: [order]` beside the multipoles' `file` if it is right"
        )
