"""The pair counter against a count of every pair."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mgemu_cobaya.simulation import projected_mass
from mgemu_cobaya.simulation.cells import as_rows
from mgemu_cobaya.simulation.pair_counts import auto_pairs, cells_for, labelled_pairs, neighbours
from mgemu_cobaya.simulation.regions import Regions

SIZE = 50.0


def clumpy(count, seed):
    rng = np.random.default_rng(seed)
    points = rng.choice(rng.uniform(0, SIZE, (count // 10 + 1, 3)), count) + rng.normal(0, 1.5, (count, 3))
    points[0] = 0, np.nextafter(np.float32(SIZE), 0), 0
    return (points % SIZE).astype(np.float32)


def every_pair(points):
    first, second = np.triu_indices(len(points), 1)
    offsets = points[second].astype(float) - points[first]
    return first, second, offsets - SIZE * np.rint(offsets / SIZE)


def binned(labels, kinds, distances, edges, weights=None):
    return np.histogram2d(labels, distances, (np.arange(kinds + 1), np.append(0, edges)), weights=weights)[0]


@given(
    st.integers(2, 900),
    st.floats(0.5, 25),
    st.sampled_from([0.0, 0.7, 9.0, 25.0]),
    st.integers(1, 9),
    st.integers(1, 14),
)
def test_pairs_fall_in_the_region_of_their_midpoint(count, reach, depth, regions, bins):
    points, edges = clumpy(count, count), np.geomspace(reach, 0.3, bins)[::-1]
    first, _, offsets = every_pair(points)
    kept = np.abs(offsets[:, 2]) < (depth or SIZE)
    distances = np.linalg.norm(offsets[:, : 2 if depth else 3], axis=1)
    labels = Regions(SIZE, regions).of(points[first] + offsets / 2)
    expected = binned(labels[kept], regions**2, distances[kept], edges)
    # Single precision may move a pair that lies on an edge.
    assert np.abs(auto_pairs(points, SIZE, edges, regions, depth)[..., 0] - expected).sum() <= 4


def test_velocity_moments_between_kinds():
    points, edges, rng = clumpy(500, 0), np.geomspace(0.5, 20, 7), np.random.default_rng(0)
    velocities, labels = rng.normal(0, 300, (500, 3)).astype(np.float32), rng.integers(0, 3, 500)
    found = labelled_pairs(points, velocities, labels, 3, SIZE, edges)
    first, second, offsets = every_pair(points)
    distances, relative = np.linalg.norm(offsets, axis=1), velocities[second] - velocities[first]
    r = (relative * offsets).sum(axis=1) / distances
    across = np.sqrt(np.maximum((relative**2).sum(axis=1) - r**2, 0))
    t = across * np.cos(np.linspace(0, 2 * np.pi, 16, endpoint=False))[:, None]  # every axis across the pair
    kinds = np.sort([labels[first], labels[second]], axis=0).T @ [3, 1]
    for term, (a, b) in enumerate([(0, 0), (1, 0), (2, 0), (0, 2), (3, 0), (1, 2), (4, 0), (2, 2), (0, 4)]):
        expected = binned(kinds, 9, distances, edges, r**a * (t**b).mean(axis=0)).reshape(3, 3, -1)
        upper = np.triu_indices(3)
        np.testing.assert_allclose(found[upper][..., term], expected[upper], rtol=1e-3)
    np.testing.assert_array_equal(found, found.swapaxes(0, 1))


def test_neighbours_around_each_kind():
    both, edges, labels = clumpy(1200, 1), np.geomspace(0.2, 25, 12), np.arange(200) % 4
    first, second, offsets = every_pair(both)
    across = (first < 200) & (second >= 200)
    expected = binned(labels[first[across]], 4, np.linalg.norm(offsets[across], axis=1), edges)
    others = cells_for(as_rows(both[200:]), SIZE, 25.0)
    np.testing.assert_allclose(neighbours(both[:200], labels, 4, others, edges), expected, atol=1)
    with pytest.raises(ValueError, match="half the box"):
        neighbours(both[:200], labels, 4, others, 2 * edges)


def test_a_map_gives_the_projected_counts(monkeypatch):
    both, radii, regions = clumpy(40_000, 2), np.array([0.2, 0.4, 2.0, 11.0]), Regions(SIZE, 2)
    counted = projected_mass.projected_counts(both[:4000], both[4000:], radii, regions)
    monkeypatch.setattr(projected_mass, "_COUNTED_PAIRS", 0)
    mapped = projected_mass.projected_counts(both[:4000], both[4000:], radii, regions)
    assert (mapped[:, 1:] != counted[:, 1:]).all()
    assert (np.abs(mapped - counted) < 0.3 * np.sqrt(counted)).all()
