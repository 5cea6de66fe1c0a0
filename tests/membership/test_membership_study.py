import json
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.image import imread

from mgemu_cobaya.cli import main
from mgemu_cobaya.cosmology import FIDUCIAL
from mgemu_cobaya.membership.features import Trajectories
from mgemu_cobaya.membership.forests import Effort, split_box
from mgemu_cobaya.membership.labels import Labels
from mgemu_cobaya.membership.study import run_study
from mgemu_cobaya.simulation.gadget import read_snapshot
from mgemu_cobaya.simulation.gadget_writer import write_snapshot
from mgemu_cobaya.simulation.snapshot import Box

SMALL = Effort(
    data_set=1500, search_set=600, forests=1, trees=30, leaf_sizes=(3,), features_tried=(3, 20), test_sets=8
)
MASSES, COUNT = np.geomspace(3e10, 1e15, 50), 5000


def synthetic(contrasts, positions):
    ids = np.arange(COUNT)
    return Trajectories(
        Box.of(FIDUCIAL, 1.0, 49.0), MASSES, contrasts.astype(np.float32), positions, ids, ids
    )


def labelled(inside):
    return Labels(inside, 0.0, 1.8e12, "M200c", 1)


def test_forests_find_the_scale_that_decides_and_the_reference_fails_on_another():
    rng = np.random.default_rng(0)
    contrasts = rng.normal(0, 0.01, (COUNT, 50))
    labels = {"GR": labelled(contrasts[:, 30] > 0.005), "other": labelled(contrasts[:, 10] > 0.005)}
    trajectories = synthetic(contrasts, rng.random((COUNT, 3)))
    summary = run_study(trajectories, labels, SMALL).summary()
    assert min(*summary["auc"].values(), *summary["f1"].values()) > 0.95
    assert summary["importance_peak_msun"] == {"GR": MASSES[30], "other": MASSES[10]}
    assert summary["settings"]["GR"][0]["max_features"] == 20
    assert summary["reference_auc"]["other"]["mean"] == pytest.approx(0.5, abs=0.03)
    assert summary == run_study(trajectories, labels, SMALL).summary()


def test_press_schechter_is_exact_where_it_made_the_labels():
    rng = np.random.default_rng(0)
    contrasts = rng.normal(0, 0.02, (COUNT, 50))
    inside = (contrasts[:, MASSES >= 1.8e12] * 39.38 > 1.686).any(axis=1)  # D(0) / D(49)
    result = run_study(synthetic(contrasts, rng.random((COUNT, 3))), {"GR": labelled(inside)}, SMALL).models[
        "GR"
    ]
    assert result.press_schechter.auc == 1
    assert result.press_schechter.f1 > 0.99


def test_remembering_a_region_earns_nothing():
    """Patches of the box have their own features and a random label."""
    rng = np.random.default_rng(0)
    positions = rng.random((COUNT, 3))
    patch = np.ravel_multi_index(tuple((positions * 6).astype(int).T), (6, 6, 6))
    trajectories = synthetic(rng.normal(size=(216, 50))[patch], positions)
    result = run_study(trajectories, {"GR": labelled((rng.random(216) < 0.5)[patch])}, SMALL).models["GR"]
    assert result.auc_same_region > 0.9
    assert result.forest.auc < 0.62
    for split in split_box(trajectories):
        gaps = np.abs(positions[split.train, :1] - positions[split.test, 0])
        assert np.minimum(gaps, 1 - gaps).min() >= 0.05


def test_the_quick_demo(tmp_path, capsys):
    assert main(["membership", "--demo", "--quick", "--out", str(tmp_path)]) == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert list(summary["auc"]) == ["GR", "F6", "F5", "F4", "N5", "N1"]
    assert min(summary["auc"].values()) >= 0.85
    assert summary["in_fraction"]["F4"] > summary["in_fraction"]["GR"]
    assert [imread(path).std() > 0.05 for path in tmp_path.glob("*.png")] == [True] * 6
    assert "forests: 100%" in capsys.readouterr().err
    assert main(["membership", "--demo", "--quick", "--out", str(tmp_path)]) == 1
    assert "--force" in capsys.readouterr().err


@pytest.fixture(scope="module")
def own_runs(tmp_path_factory):
    """The options that name two runs from different seeds, and the first one's initial conditions."""
    folder, models = tmp_path_factory.mktemp("runs"), []
    for seed in "01":
        toy = ["--box", "40", "--particles", "48", "--steps", "10", "--seed", seed]
        toy += ["--mesh-only", "--linking-length", "0.2"]
        assert main(["simulate", *toy, "--out", str(folder / seed)]) == 0
        files = (str(folder / seed / "GR" / f"{kind}_z0.hdf5") for kind in ("snapshot", "groups"))
        models.append(["--model", "mine $\\bad$", *files])
    return ["--initial", str(folder / "0" / "initial.hdf5")], *models


def test_a_users_runs_with_another_binding(own_runs, tmp_path):
    initial, model, _ = own_runs
    name = model[1]
    assert (
        main(["membership", *initial, *model, "--binding", name, "4/3", "--quick", "--out", str(tmp_path)])
        == 0
    )
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["auc"][name] > 0.85
    assert 1 < summary["in_fraction"][f"{name} (4/3)"] / summary["in_fraction"][name] < 1.1


def test_the_same_ids_on_other_particles_are_refused(own_runs, tmp_path, capsys):
    (_, path), model, _ = own_runs
    initial = read_snapshot(path)
    write_snapshot(
        replace(initial, ids=np.random.default_rng(0).permutation(initial.ids)), tmp_path / "start.hdf5"
    )
    assert (
        main(["membership", "--initial", str(tmp_path / "start.hdf5"), *model, "--out", str(tmp_path)]) == 1
    )
    assert "IDs do not match" in capsys.readouterr().err


def test_bad_requests_are_refused(own_runs, tmp_path, capsys):
    initial, model, other_seed = own_runs
    for words, message in (
        ([], "give either --demo"),
        (initial, "give either --demo"),
        ([*initial, *other_seed], "started from seed 1"),
        ([*initial, *model, *model], "same name"),
        (["--demo", "--binding", "F4", "2"], "7/6 or 4/3"),
        (["--demo", "--threshold", "12.3"], "threshold in Msun"),
    ):
        assert main(["membership", *words, "--quick", "--out", str(tmp_path)]) == 1
        assert message in capsys.readouterr().err
