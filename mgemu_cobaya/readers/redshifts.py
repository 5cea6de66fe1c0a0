"""The redshift distributions of lenses and sources."""

import numpy as np

from mgemu_cobaya.galaxies.lensing import checked_distribution
from mgemu_cobaya.numerics.arrays import Array
from mgemu_cobaya.numerics.options import Options
from mgemu_cobaya.readers.files import read_table


def read_distribution(options: Options) -> Array:
    """Shape (2, redshifts): z and n(z), from the table that `options` describe."""
    table = read_table(options)
    named = options.get("columns", {"z": 1, "value": 2} if len(table.cells) == 2 else {})
    if "value" not in named or ("z" in named) == ("lower" in named):
        raise ValueError(
            f"give `columns`, which names or numbers the `value` in {table.source}, and either `z` or, for "
            "the lower edges of a histogram's bins, `lower`"
        )
    columns = {
        "value" if role == "value" else "redshift": table.numbers(i, options.get("missing", ()))
        for role, i in table.positions(named).items()
    }
    kept = table.filled_rows(columns, np.arange(len(table)), options)
    z, density = checked_distribution(table.source, [columns["redshift"][kept], columns["value"][kept]])
    if "lower" in named:
        z = z + np.append(np.diff(z), z[-1] - z[-2]) / 2
    return np.array([z, density])
