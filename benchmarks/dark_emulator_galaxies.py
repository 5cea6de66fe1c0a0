"""Tabulate Dark Emulator's n_g, w_p and DeltaSigma, the input of `dark_emulator_null_test.py`.

Run it in an environment of its own: pip install dark_emulator colossus "scipy<1.14" "numpy<2".
Usage: python benchmarks/dark_emulator_galaxies.py OUT.json
"""

import json
import sys
from pathlib import Path

import numpy as np
from dark_emulator import model_hod
from tabulate_dark_emulator import COSMOLOGIES, parameters_of, vector_of

EDGES, PI_MAX = np.geomspace(0.2, 30, 21), 100.0
# The masses are M200m. Each sample has its redshift, and its departures from plain galaxies.
PLAIN = {"poff": 0.0, "Roff": 0.1, "sat_dist_type": "NFW", "alpha_inc": 0.0, "logM_inc": 13.0}
SAMPLES = {
    "bright": (0.15, {"logMmin": 12.7, "sigma_sq": 0.09, "logM1": 13.8, "alpha": 1.05, "kappa": 1.0}),
    "LOWZ": (0.25, {"logMmin": 13.62, "sigma_sq": 0.478, "logM1": 14.42, "alpha": 0.917, "kappa": 0.51}),
    "CMASS": (0.55, {"logMmin": 13.2, "sigma_sq": 0.25, "logM1": 14.2, "alpha": 1.1, "kappa": 1.0}),
}
SAMPLES["LOWZ"][1]["sat_dist_type"] = "emulator"
SAMPLES["CMASS"][1].update(poff=0.3, Roff=0.3)

points, weights = np.polynomial.legendre.leggauss(3)
radii = np.sqrt(EDGES[:-1, None] ** 2 + np.diff(EDGES**2)[:, None] * (points + 1) / 2)  # even in area
model, mocks = model_hod.darkemu_x_hod(), []
for cosmology in COSMOLOGIES:
    model.set_cosmology(vector_of(cosmology))
    for name, (z, galaxies) in SAMPLES.items():
        model.set_galaxy(PLAIN | galaxies)
        at_radii = {
            "wp": model.get_wp(radii.ravel(), z, pimax=PI_MAX, rsd=True),
            "delta_sigma": model.get_ds(radii.ravel(), z),
        }
        in_bins = {kind: list(values.reshape(radii.shape) @ weights / 2) for kind, values in at_radii.items()}
        truth = parameters_of(cosmology, model)
        mocks.append({"sample": name, "z": z, "truth": truth, "number_density": model.get_ng(z), **in_bins})
Path(sys.argv[1]).write_text(json.dumps({"edges": list(EDGES), "pi_max": PI_MAX, "mocks": mocks}))
