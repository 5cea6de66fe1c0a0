from dataclasses import replace

import numpy as np
import pytest
from painting import nfw_mass, paint

from mgemu_cobaya.cli import main
from mgemu_cobaya.cosmology import FIDUCIAL
from mgemu_cobaya.inference.measurement_file import load_measurement
from mgemu_cobaya.simulation.gadget import read_snapshot
from mgemu_cobaya.simulation.gadget_writer import write_catalogue, write_snapshot
from mgemu_cobaya.simulation.halo_statistics import Binning, measure_haloes
from mgemu_cobaya.simulation.nfw import ConcentrationFit
from mgemu_cobaya.simulation.snapshot import Box, HaloCatalogue, Snapshot
from mgemu_cobaya.training.training_set import TrainingSet

SIZE, Z = 40.0, 0.5
# Two populations far enough apart not to overlap: 32 haloes of 10^13.55, and 32 of 10^12.85.
LOG10_MASSES, CONCENTRATIONS = np.repeat([13.55, 12.85], 32), np.repeat([4.0, 8.0], 32)
BINNING = Binning(tuple(np.log10(np.array([5, 32, 64, 200]) / SIZE**3)), (0.05, 0.25), 8)


def painted(softening=0.005, seed=0, particles=1_000_000):
    rng = np.random.default_rng(seed)
    centres = rng.permutation(np.indices((4, 4, 4)).reshape(3, -1).T * 10.0)
    box = Box.of(FIDUCIAL, SIZE, Z, softening)
    return paint(box, 10**LOG10_MASSES, centres, CONCENTRATIONS, particles, rng)


@pytest.fixture(scope="module")
def resolved():
    return painted()


@pytest.mark.parametrize("inner", [0.05, 0.1])
@pytest.mark.parametrize("particles", [1000, 10_000])
@pytest.mark.parametrize("concentration", [3.0, 6.0, 12.0])
def test_sampled_concentrations_come_back(concentration, particles, inner):
    rng, fit, x = np.random.default_rng(0), ConcentrationFit(inner), np.linspace(0, 1, 2001)
    shares = np.sort(rng.random((2_000_000 // particles, particles)))
    found = [
        fit(radii) for radii in np.interp(shares, nfw_mass(concentration * x) / nfw_mass(concentration), x)
    ]
    assert np.median(found) == pytest.approx(concentration, rel=0.02)


def test_a_painted_box_gives_what_was_painted(resolved):
    simulation, notes = measure_haloes("box", [resolved], BINNING)
    assert (simulation.cosmology, simulation.z, simulation.volume) == (FIDUCIAL, Z, SIZE**3)
    table = simulation.cumulative
    assert table.log10_mass[[0, -1]] == pytest.approx([11.75, 13.55])  # from 100 particles
    np.testing.assert_allclose(table.values * SIZE**3, np.where(table.log10_mass < 12.86, 64, 32))
    np.testing.assert_allclose(simulation.concentration.log10_mass, [12.85, 13.55])
    np.testing.assert_allclose(simulation.concentration.values, [8, 4], rtol=0.04)

    xi = simulation.xi_hm
    np.testing.assert_allclose(10**xi.log10_density * SIZE**3, [32, 64])
    scale = FIDUCIAL.halo_radius(LOG10_MASSES, Z)[:, None] / CONCENTRATIONS[:, None]
    masses = 10 ** LOG10_MASSES[:, None]
    shells = np.diff(nfw_mass(xi.r_edges / scale)) / nfw_mass(CONCENTRATIONS)[:, None]
    density = masses * shells / (4 * np.pi / 3 * np.diff(xi.r_edges**3))
    expected = (density - masses.sum() / SIZE**3) / FIDUCIAL.matter_density
    np.testing.assert_allclose(xi.values, [expected[:32].mean(axis=0), expected.mean(axis=0)], rtol=0.04)
    assert "xi_hm is left out beyond log10 n_h = -3.30103 to -3 " in notes[2]


def test_what_a_soft_force_does_not_resolve_is_left_out(resolved):
    snapshot, haloes = resolved
    soft = replace(snapshot, box=replace(snapshot.box, softening=0.05))
    simulation, notes = measure_haloes("box", [(soft, haloes)], BINNING)
    assert FIDUCIAL.halo_radius(simulation.cumulative.log10_mass[0], Z) >= 0.5
    assert simulation.concentration is None
    assert simulation.xi_hm.values.shape == (1, 2)
    assert any("c(M) is left out as too few" in note for note in notes)


def test_realisations_are_pooled():
    boxes = [painted(seed=seed, particles=100_000) for seed in (1, 2)]
    both, *single = (measure_haloes("", chosen, BINNING)[0] for chosen in (boxes, boxes[:1], boxes[1:]))
    assert (both.volume, both.side) == (2 * SIZE**3, SIZE)
    np.testing.assert_allclose(both.cumulative.values, single[0].cumulative.values)
    np.testing.assert_allclose(
        both.xi_hm.values[-1], np.mean([one.xi_hm.values[-1] for one in single], axis=0)
    )


def test_the_catalogue_of_another_box_is_refused(resolved):
    snapshot, haloes = resolved
    with pytest.raises(ValueError, match="not this snapshot's"):
        measure_haloes("", [(snapshot, replace(haloes, positions=haloes.positions + 5))])


def test_pair_tables_are_those_of_a_brute_force_count():
    """The haloes stream towards their neighbours, and the lightest are not resolved."""
    box, rng, count = Box.of(FIDUCIAL, 100.0, Z, softening=0.03), np.random.default_rng(0), 1200
    positions = (rng.choice(rng.uniform(0, 100, (60, 3)), count) + rng.normal(0, 2, (count, 3))) % 100
    masses, velocities = np.geomspace(2e14, 2e13, count), rng.normal(0, 300, (count, 3)) * [1, 1, 2]
    haloes = HaloCatalogue(box, masses, positions, velocities, dispersions=np.cbrt(masses) / 100)
    run = measure_haloes(
        "", [(Snapshot(box, rng.uniform(0, 100, (300_000, 3))), haloes)], Binning(inner_radius=0.01)
    )[0]
    assert run.xi_hh.log10_density[[0, -1]].tolist() == [-5, -3]

    first, second = (pair.ravel() for pair in np.meshgrid(np.arange(32, 100), np.arange(316, 1000)))
    offsets = box.separation(positions[second], positions[first])
    r, edges = np.linalg.norm(offsets, axis=1), run.xi_hh.r_edges
    rows, columns = slice(2, 4), slice(6, 8)  # -4.5 to -4, and -3.5 to -3
    counted = ((1 + run.xi_hh.values) * run.xi_hh.random_pairs(box.volume))[rows, columns].sum(axis=(0, 1))
    np.testing.assert_allclose(counted, np.histogram(r, edges)[0], atol=1e-6)

    table, last = run.velocity_moments, (r >= edges[30]) & (r < edges[32])
    along = ((velocities[second] - velocities[first]) * offsets).sum(axis=1)[last] / r[last]
    assert table.log10_density.tolist() == [-5, -4.5, -4, -3.5, -3]
    assert table.pairs[11, -1] == last.sum()  # bins 2 and 4
    central = [along.mean(), *(np.mean((along - along.mean()) ** order) for order in (2, 3, 4))]
    np.testing.assert_allclose(table.values[[0, 1, 3, 5], 11, -1], central, rtol=1e-4)
    np.testing.assert_allclose(run.dispersion.values, 10 ** (run.dispersion.log10_mass / 3) / 100, rtol=1e-3)
    # Shot noise, which the mesh's window leaves alone at low k.
    assert np.median(run.power.values[run.power.k < 1.5]) == pytest.approx(box.volume / 300_000, rel=0.1)


LISTING = """
- name: mine
  snapshot: snap.hdf5
  catalogue: groups.hdf5
  softening: 5e-3
  parameters: {omegam: 0.31315, h: 0.6737, S8: 0.8, log10_fR0: -5}
  extra: {w: -1}
"""


@pytest.fixture(scope="module")
def foreign(tmp_path_factory):
    """Files that give neither the parameters nor the softening."""
    folder, box = tmp_path_factory.mktemp("foreign"), Box(SIZE, Z, FIDUCIAL.omegam, FIDUCIAL.h)
    snapshot, haloes = painted(particles=100_000)
    write_snapshot(replace(snapshot, box=box), folder / "snap.hdf5")
    write_catalogue(replace(haloes, box=box), folder / "groups.hdf5")
    return folder


def measure(folder, listing, out):
    (folder / "runs.yaml").write_text(listing, encoding="utf-8-sig", newline="\r\n")
    return main(["measure", str(folder / "runs.yaml"), "--out", str(out)])


def test_a_listed_run_becomes_a_training_set(foreign, tmp_path, capsys):
    assert measure(foreign, LISTING, tmp_path / "set.h5") == 0
    simulation, overdensity = TrainingSet.load(tmp_path / "set.h5")
    assert (simulation.halo_definition, overdensity.halo_definition) == ("groups", "overdensity")
    # The catalogue has the painted masses, and our finder measures them anew.
    for run in (simulation, overdensity):
        assert np.interp(
            [12.8, 13.2], run.cumulative.log10_mass, run.cumulative.values
        ) * SIZE**3 == pytest.approx([64, 32])
    assert simulation.cosmology == replace(FIDUCIAL, S8=0.8, log10_fR0=-5.0, extra={"w": -1.0})
    assert "c(M) is left out" in capsys.readouterr().out
    assert measure(foreign, LISTING, tmp_path / "set.h5") == 1
    assert "exists" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("log10_fR0", "log10_fr0", "'log10_fr0' is not one of"),
        ("omegam: 0.31315", "omegam: 0.3", "the simulation has 0.31315"),
        ("S8: 0.8", "S8: high", "entry 1"),
        ("  softening: 5e-3\n", "", "softening length"),
        ("5e-3", "5", "resolve nothing"),
        ("catalogue:", "catalog:", "may give only catalogue"),
        ("  softening:", "  name: again\n  softening:", "name is given twice"),
        ("snap.hdf5", "gone.hdf5", "does not exist"),
        ("{w: -1}", "{w: -1", "not a YAML file"),
        ("{w: -1}\n", "{w: -1}" + LISTING, "given twice"),
    ],
)
def test_a_faulty_listing_is_refused(foreign, tmp_path, capsys, old, new, message):
    assert measure(foreign, LISTING.replace(old, new), tmp_path / "set.h5") == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "set.h5").exists()


def test_a_snapshot_needs_a_catalogue_or_velocities(foreign, tmp_path, capsys):
    assert measure(foreign, LISTING.replace("  catalogue: groups.hdf5\n", ""), tmp_path / "set.h5") == 0
    for run in TrainingSet.load(tmp_path / "set.h5"):
        assert np.interp(13.2, run.cumulative.log10_mass, run.cumulative.values) * SIZE**3 == pytest.approx(
            32
        )
    write_snapshot(replace(read_snapshot(foreign / "snap.hdf5"), velocities=None), foreign / "still.hdf5")
    assert measure(foreign, LISTING.replace("snap.hdf5", "still.hdf5"), tmp_path / "other.h5") == 1
    assert "has no velocities" in capsys.readouterr().err
    words = ["measure", str(foreign / "runs.yaml"), "--halo-definition", "groups"]
    assert main([*words, "--out", str(tmp_path / "other.h5")]) == 0


def test_populate_finds_overdensity_haloes_for_a_subfind_catalogue(foreign, tmp_path, capsys):
    words = ["populate", str(foreign / "groups.hdf5"), "--halo-definition", "overdensity", "--set", "S8=0.8"]
    words += ["--softening", "0.005", "--multipoles", "1", "8", "3", "--out", str(tmp_path / "mock.h5")]
    assert main(words) == 1
    assert "give --snapshot" in capsys.readouterr().err
    assert main([*words, "--snapshot", str(foreign / "snap.hdf5")]) == 0
    mock = load_measurement(tmp_path / "mock.h5")
    assert mock.model_options["halo_definition"] == "overdensity" and "xi_4" in mock.kinds
