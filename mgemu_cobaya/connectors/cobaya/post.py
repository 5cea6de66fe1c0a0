"""Post-processing keeps the stored ln L of likelihoods that it does not recompute, and ours are coupled."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mgemu_cobaya.connectors.cobaya.frames import variables_of
from mgemu_cobaya.readers import read_measurement


def refuse_to_split_shared_error() -> None:
    """During `post`, raise a ValueError if it would change some likelihoods that share an error, and not all.

    Cobaya tells no component what the old chain held, or builds any for a likelihood that is only removed.
    So this reads the variables of the running `cobaya.post`.
    """
    if (infos := variables_of("cobaya:post", "info_in", "add", "out_combined")) is None:
        return
    before, added, after = map(_sharing, infos)
    if (kept := after - added) and (added or before != after):
        raise ValueError(
            f"the likelihoods share one model error or covariance, so this change alters "
            f"{', '.join(sorted(kept))} too: list that under both `remove` and `add` as well"
        )


def _sharing(info: Mapping[str, Any]) -> set[str]:
    """Ours are known by their options."""
    return {
        name
        for name, options in (info.get("likelihood") or {}).items()
        if {"data", "prefix", "reference"} <= set(options or ())
        and (str(options.get("model_error")).lower() == "true" or _may_share_covariance(options["data"]))
    }


def _may_share_covariance(data: Any) -> bool:
    with suppress(ValueError, OSError):  # They may be counts of clusters, or the file may be gone.
        return bool(read_measurement(data).shared_covariances)
    return False
