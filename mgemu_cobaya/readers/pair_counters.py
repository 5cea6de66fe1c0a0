"""What the headers of TreeCorr and pycorr say was counted."""

from typing import Any

from mgemu_cobaya.probes import Probe
from mgemu_cobaya.probes.multipoles import Multipole


def line_of_sight_depth(probe: type[Probe], settings: dict[str, Any], source: str) -> float | None:
    """Refuse another statistic. Return pi_max for TreeCorr's xi(r_p), of which w_p is 2 pi_max times."""
    modes = ("theta", "rp", *(("s", "smu") if probe.projected else ("rppi",)))  # pycorr's
    wrong: dict[str, Any] = {"mode": settings.get("mode") in modes}
    if issubclass(probe, Multipole):
        wrong["mode"] |= settings.get("mode") == "s" and probe.ell > 0
        wrong["autocorr"] = settings.get("autocorr") is False
    is_treecorr, is_wp = "metric" in settings, "pi_max" in probe.options
    near, far = settings.get("min_rpar", -float("inf")), settings.get("max_rpar", float("inf"))
    if is_treecorr:
        metric = str(settings["metric"])
        wrong |= {
            "sep_units": settings.get("sep_units") not in (None, "", "none"),
            "coords": settings.get("coords") in ("spherical", *(() if probe.lensed else ("flat",))),
            "metric": metric == "Arc" or (not probe.lensed and metric.endswith(("Rperp", "Rlens")) != is_wp),
            "corr": settings.get("corr") not in (None, *(("NG", "NK") if probe.lensed else ("NN",))),
            "bin_type": settings.get("bin_type") == "TwoD",
            "min_rpar": not probe.projected and near > -1e30,
            "max_rpar": not probe.projected and far < 1e30,
        }
    if faults := [f"{key} = {settings[key]}" for key, is_wrong in wrong.items() if is_wrong]:
        raise ValueError(
            f"{source} was measured with {' and '.join(faults)}, which does not give {probe.name} "
            "as a function of distance. If the header is wrong, list these keys in `ignore`"
        )
    if not (is_treecorr and is_wp):
        return None
    if far > 1e30 or near not in (0, -far):
        raise ValueError(f"w_p needs TreeCorr's min_rpar and max_rpar to be -pi_max and pi_max in {source}")
    return far


def treecorr_bins(settings: dict[str, Any], n_rows: int) -> dict[str, Any] | None:
    """The option `bins` that the header states, unless rows were taken out since."""
    if not {"metric", "min_sep", "max_sep"} <= settings.keys() or settings.get("nbins", n_rows) != n_rows:
        return None
    spacing = "linear" if settings.get("bin_type") == "Linear" else "log"
    return {"min": settings["min_sep"], "max": settings["max_sep"], "count": n_rows, "spacing": spacing}
