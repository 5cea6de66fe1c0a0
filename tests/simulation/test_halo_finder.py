from dataclasses import replace

import numpy as np
import pytest
from painting import nfw_points, paint
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from mgemu_cobaya.cosmology import FIDUCIAL
from mgemu_cobaya.simulation.binding import bound_members
from mgemu_cobaya.simulation.cells import as_rows, sort_into_cells
from mgemu_cobaya.simulation.friends import group_labels
from mgemu_cobaya.simulation.halo_finder import find_haloes, find_spheres
from mgemu_cobaya.simulation.snapshot import Box, Snapshot

MASSES = np.array([1e14, 3e13, 1e13])
CENTRES = np.array([[0.1, 29.9, 15.0], [10.0, 10.0, 0.05], [20.0, 20.0, 20.0]])


@pytest.mark.parametrize("z", [0.0, 1.0])
def test_painted_haloes_are_found_across_the_boundary(z):
    box = Box.of(FIDUCIAL, 30.0, z, softening=0.01)
    painted, _ = paint(box, MASSES, CENTRES, 6.0, 150_000, np.random.default_rng(0))
    snapshot, haloes = find_haloes(painted, 0.2)
    assert len(haloes) == 3
    np.testing.assert_allclose(haloes.masses, MASSES, rtol=0.015)
    assert np.abs(box.separation(haloes.positions, CENTRES)).max() < 0.04
    # R200c is physical: 200 times the critical density at z, in comoving units.
    critical = 2.775e11 * (FIDUCIAL.omegam + (1 - FIDUCIAL.omegam) / (1 + z) ** 3)
    np.testing.assert_allclose(4 * np.pi / 3 * haloes.radii**3 * 200 * critical, haloes.masses, rtol=1e-3)
    np.testing.assert_array_equal(
        snapshot.positions[np.argsort(snapshot.ids)], painted.positions[np.argsort(painted.ids)]
    )
    for centre, radius, (group, _) in zip(CENTRES, haloes.radii, haloes.members(snapshot), strict=True):
        assert np.linalg.norm(box.separation(snapshot.positions[group], centre), axis=1).max() < 1.3 * radius


def test_a_box_without_haloes_gives_an_empty_catalogue():
    positions = np.random.default_rng(0).uniform(0, 50, (2000, 3))
    snapshot, haloes = find_haloes(Snapshot(Box.of(FIDUCIAL, 50.0, 0.0, 0.1), positions, 0 * positions))
    assert (len(snapshot), len(haloes)) == (2000, 0)


@pytest.mark.parametrize("count", [1000, 8000])
def test_binding_follows_the_escape_speed(count):
    """Thirty probes leave a compact body, 1 Mpc/h away at z = 1, at known shares of the escape energy."""
    box, rng = Box.of(FIDUCIAL, 20.0, 1.0, softening=0.001), np.random.default_rng(0)
    shares = np.repeat([0.9, 1.1, 1.25], 10)
    directions = rng.standard_normal((30, 3))
    directions /= np.linalg.norm(directions, axis=1)[:, None]
    offsets = np.concatenate([0.1 * nfw_points(count, 5.0, rng), directions])
    mass = FIDUCIAL.matter_density * box.volume
    speeds = np.sqrt(2 * shares * 4.301e-9 * mass / 0.5)
    hubble = 100 * np.sqrt(8 * FIDUCIAL.omegam + 1 - FIDUCIAL.omegam)
    velocities = np.concatenate([np.zeros((count, 3)), (speeds[:, None] - hubble * 0.5) * directions]) + 700
    snapshot, rows = Snapshot(box, offsets, velocities), np.arange(count + 30)
    for strength, probes in ((1.0, 10), (7 / 6, 20), (4 / 3, 30)):
        np.testing.assert_array_equal(
            np.sort(bound_members(snapshot, rows, strength)), rows[: count + probes]
        )
    with pytest.raises(ValueError, match="softening"):
        bound_members(replace(snapshot, box=replace(box, softening=None)), rows)


def test_unbound_members_come_last_in_their_group():
    box = Box.of(FIDUCIAL, 30.0, 0.0, softening=0.01)
    painted, _ = paint(box, MASSES[:1], CENTRES[:1], 6.0, 50_000, np.random.default_rng(0))
    fast = np.flatnonzero(np.linalg.norm(box.separation(painted.positions, CENTRES[0]), axis=1) < 0.4)[:40]
    painted.velocities[fast, 0] = np.tile([5000, -5000], 20)
    snapshot, haloes = find_haloes(painted)
    ((group, bound),) = haloes.members(snapshot)
    assert set(snapshot.ids[bound.stop : group.stop]) == set(painted.ids[fast])


def test_groups_are_the_connected_components_of_the_links():
    points = np.random.default_rng(0).uniform(0, 20, (8000, 3)).astype(np.float32)
    tree, cells = cKDTree(points, boxsize=20), sort_into_cells(as_rows(points), 20.0, 1.0)
    count, expected = connected_components(tree.sparse_distance_matrix(tree, 0.85), directed=False)
    found = group_labels(cells, 0.85)
    assert np.bincount(expected).max() > 200
    assert len(set(found)) == len(set(zip(found, expected[cells.order], strict=True))) == count


def test_a_neighbour_is_a_halo_outside_r200c_and_never_a_group_of_its_own():
    """Two small haloes lie at 0.5 and 1.15 of a large one's radius, and a fast stream passes through that."""
    box, rng = Box.of(FIDUCIAL, 30.0, 0.0, softening=0.01), np.random.default_rng(0)
    centres = 15 + FIDUCIAL.halo_radius(14.0, 0.0) * np.array([[0, 0, 0], [0.5, 0, 0], [0, 1.15, 0]])
    snapshot, painted = paint(box, [1e14, 3e12, 3e12], centres, 6.0, 150_000, rng)
    inside = np.arange(painted.lengths[0])
    snapshot.velocities[inside] = rng.normal([200, 0, 0], 400, (inside.size, 3))
    groups = find_spheres(snapshot)
    assert len(groups) == 1
    np.testing.assert_allclose(groups.overdensity.positions, centres[[0, 2]], atol=0.04)
    assert groups.masses[0] == groups.overdensity.masses[0] == pytest.approx(1.03e14, rel=0.015)
    assert groups.dispersions[0] == pytest.approx(400 / np.sqrt(1.03), rel=0.02)
    np.testing.assert_allclose(groups.velocities[0], [200, 0, 0], atol=20)
    snapshot.velocities[inside[::10], 2] = np.resize([5000, -5000], inside[::10].size)
    assert find_spheres(snapshot).masses[0] == pytest.approx(0.9e14, rel=0.03)
