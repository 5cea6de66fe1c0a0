"""Measurements from users' files. astropy and sacc are imported only when a file needs them."""

import os
import re
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from mgemu_cobaya.inference.measurement import Measurement
from mgemu_cobaya.inference.measurement_file import load_measurement
from mgemu_cobaya.numerics.storage import PathLike

Data = PathLike | Mapping[str, Any]

PATH_KEYS = ("file", "covariance", "sacc", "DR", "RR", "source_nz", "lens_nz", "blocks")
_TABLE_SUFFIXES = (".txt", ".dat", ".csv", ".tsv", ".ecsv", ".npy", ".fits", ".sacc")


def read_measurement(data: Data) -> Measurement:
    """Read the `data` option of a likelihood.

    Parameters
    ----------
    data
        The path of a measurement file, or a mapping that describes tables or a SACC file
        (docs/data-formats.md).

    Returns
    -------
    Measurement
        In the model's units, whichever the files use.
    """
    if isinstance(data, Mapping):
        from mgemu_cobaya.readers.described import read_described

        return read_described(data)
    refuse_sacc_of_clusters(path := expand_path(data))
    if path.suffix.lower() in _TABLE_SUFFIXES and path.is_file():
        raise ValueError(
            f"{path} is not an mgemu measurement file. For a table or a SACC file, `data` is a mapping that "
            "gives its columns and units: `mgemu init` writes one"
        )
    return load_measurement(path)


def refuse_sacc_of_clusters(path: Path) -> None:
    """Say what such a file is. Its bytes tell, so that the usual case does not import sacc."""
    held = path.read_bytes() if path.is_file() and path.stat().st_size < 1e7 else b""
    if all(word in held for word in (b"cluster_counts", b"tracer", b"\0")):
        raise ValueError(f"{path} is a SACC file of cluster counts: ClusterCounts needs them as a table")


def source_files(data: Data | list) -> list[Path]:
    """Every file that `data` names, each once, in an order that the order of its keys does not change."""
    if isinstance(data, list):  # The blocks of a covariance.
        return [path for one in data if not is_no_file(one) for path in source_files(one)]
    if not isinstance(data, Mapping):
        return [expand_path(data)]
    keys = [key for key in sorted(data, key=str) if isinstance(data[key], Mapping) or key in PATH_KEYS]
    return list(dict.fromkeys(path for key in keys if data[key] for path in source_files(data[key])))


def is_no_file(block: object) -> bool:
    """Whether an entry of a covariance's `blocks` stands for zeros."""
    return str(block).lower() in ("none", "0")


def expand_path(path: object) -> Path:
    """Expand ~, $VARIABLES and `shipped:` (a mock in data/). A file that exists as written keeps its name."""
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"expected the path of a file, not {path!r}")
    if Path(path).exists():
        return Path(path)
    if str(path).startswith("shipped:"):
        return Path(str(resources.files("mgemu_likelihoods.data"))) / str(path).removeprefix("shipped:")
    if unset := [name for name in re.findall(r"\$\{?(\w+)", str(path)) if not os.environ.get(name)]:
        raise ValueError(f"the path {path} uses the environment variable {unset[0]}, which is not set")
    return Path(os.path.expandvars(os.path.expanduser(path)))  # noqa: PTH111
