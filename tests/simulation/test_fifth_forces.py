"""The field solvers against analytic solutions."""

import numpy as np
import pytest
from painting import nfw_mass, paint
from scipy.integrate import solve_bvp

from mgemu_cobaya.cosmology import FIDUCIAL, HUBBLE_DISTANCE
from mgemu_cobaya.halos.growth import mu
from mgemu_cobaya.simulation.cells import as_rows
from mgemu_cobaya.simulation.chameleon import Chameleon
from mgemu_cobaya.simulation.gravity import Gravity
from mgemu_cobaya.simulation.mesh import add_gradient, density_contrast, inverse_laplacian
from mgemu_cobaya.simulation.particle_mesh import SOFTENING_IN_CELLS
from mgemu_cobaya.simulation.runs import with_gravity
from mgemu_cobaya.simulation.snapshot import Box
from mgemu_cobaya.simulation.vainshtein import Vainshtein

N, RADIUS, OMEGAM = 96, 6.0, FIDUCIAL.omegam


def sphere(contrast):
    """A top hat at the middle of the mesh, and the uniform deficit that balances it."""
    fine = (np.arange(4 * 16) + 0.5) / 4 - 8.5
    inside = fine[:, None, None] ** 2 + fine[:, None] ** 2 + fine**2 < RADIUS**2
    delta, middle = np.zeros((N, N, N)), slice(N // 2 - 8, N // 2 + 8)
    delta[middle, middle, middle] = contrast * inside.reshape(16, 4, 16, 4, 16, 4).mean(axis=(1, 3, 5))
    return (delta - delta.mean()).astype(np.float32), delta.mean()


def inward_force(potential, radii, centre=N // 2):
    directions = np.random.default_rng(0).standard_normal((300, 3))
    directions /= np.linalg.norm(directions, axis=1)[:, None]
    points = as_rows((centre + radii[:, None, None] * directions).reshape(-1, 3))
    gradient = np.zeros_like(points)
    add_gradient(points.shape[1], potential, points, 1.0, gradient)
    return (gradient.T.reshape(-1, 300, 3) * directions).sum(axis=2).mean(axis=1)


def potential_of(solver, delta, a):
    return inverse_laplacian(solver.source(delta, a))


def mean_contrast(radii, contrast, deficit):
    return contrast * np.minimum(RADIUS / radii, 1) ** 3 - deficit


def test_newtons_force_around_a_sphere():
    delta, deficit = sphere(500.0)
    radii = np.array([2.0, 4.0, 9.0, 15.0, 25.0])
    expected = mean_contrast(radii, 500.0, deficit) * radii / 3
    np.testing.assert_allclose(inward_force(inverse_laplacian(delta), radii), expected, rtol=0.01)


def test_the_stated_softening_is_that_of_the_mesh():
    shares = []
    for centre in np.random.default_rng(1).uniform(16, 17, (20, 1, 3)).astype(np.float32):
        potential = inverse_laplacian(density_contrast(centre, 32.0, 32))
        shares.append(inward_force(potential, np.ones(1), centre) * 4 * np.pi / 32**3)
    assert np.mean(shares) == pytest.approx((1 + SOFTENING_IN_CELLS**2) ** -1.5, rel=0.05)


@pytest.mark.parametrize(("h0_rc", "a"), [(1.0, 1.0), (5.0, 0.5)])
def test_the_force_around_a_dense_sphere_is_vainshteins(h0_rc, a):
    delta, deficit = sphere(500.0)
    radii = np.array([2.0, 4.0, 8.0, 12.0, 18.0, 25.0])
    found = inward_force(potential_of(Vainshtein(OMEGAM, np.log10(h0_rc)), delta, a), radii)

    # Eq. 14 of Ruan et al., and their Eq. 13 integrated over a ball: x is (r_Vainshtein / r)^3.
    matter, vacuum = OMEGAM / a**3, 1 - OMEGAM
    beta = 1 + h0_rc * (matter + 2 * vacuum) / np.sqrt(matter + vacuum)
    enclosed = mean_contrast(radii, 500.0, deficit)
    x = 8 * h0_rc**2 * matter * enclosed / (9 * beta**2)
    screening = 2 * (np.sqrt(1 + x) - 1) / x
    assert screening[0] < 0.4
    expected = screening / (3 * beta) * enclosed * radii / 3
    np.testing.assert_allclose(found, expected, rtol=0.02)


def test_screening_does_not_leak_into_large_scales():
    delta, _ = sphere(50.0)
    fifth = potential_of(Vainshtein(OMEGAM, 0.0, tolerance=1e-3), delta, 1.0)
    ratio = np.fft.rfftn(fifth)[0, 0, 1] / np.fft.rfftn(inverse_laplacian(delta))[0, 0, 1]
    assert ratio.real == pytest.approx(mu(with_gravity(FIDUCIAL, "N1"), 0.0, 1.0) - 1, rel=0.05)


@pytest.mark.parametrize("model", ["F6", "F4", "N1"])
@pytest.mark.parametrize("a", [0.4, 1.0])
def test_a_weak_wave_feels_the_linear_force(model, a):
    cosmology, n, cell = with_gravity(FIDUCIAL, model), 48, 0.5
    delta = np.broadcast_to(0.01 * np.cos(2 * np.pi * np.arange(n) / n), (n, n, n)).astype(np.float32)
    solver = Vainshtein(OMEGAM, 0.0) if model == "N1" else Chameleon(OMEGAM, cosmology.log10_fR0, cell)
    ratio = np.ptp(potential_of(solver, np.ascontiguousarray(delta), a)) / np.ptp(inverse_laplacian(delta))
    assert ratio == pytest.approx(mu(cosmology, 2 * np.pi / (n * cell), a) - 1, rel=0.01)


def test_the_chameleon_screens_a_dense_cloud_as_the_radial_equation_does():
    cell, width, peak, f_r0 = 0.4, 2.0, 100.0, 1e-6

    def contrast(r):
        return peak * np.exp(-0.5 * (r / width) ** 2)

    def slopes(r, y):
        """Eq. 6 of Ruan et al. at z = 0, for y = ln(f_R / f_R0)."""
        curvature = (4 - 3 * OMEGAM) * np.expm1(-y[0] / 2)
        source = (OMEGAM * contrast(r) - curvature) / (f_r0 * HUBBLE_DISTANCE**2)
        return y[1], source * np.exp(-y[0]) - y[1] ** 2 - 2 * y[1] / r

    r = np.linspace(0.01, 20, 400)
    guess = -2 * np.log1p(OMEGAM * contrast(r) / (4 - 3 * OMEGAM))
    radial = solve_bvp(slopes, lambda a, b: (a[1], b[0]), r, [guess, np.gradient(guess, r)], max_nodes=10**5)
    assert radial.success
    radii = np.array([4.0, 5.0, 6.0, 8.0])
    ln_field, slope = radial.sol(radii)
    expected = f_r0 * HUBBLE_DISTANCE**2 * np.exp(ln_field) * slope / (3 * OMEGAM)

    delta = contrast(cell * np.linalg.norm(np.indices((N, N, N)) - N // 2, axis=0)).astype(np.float32)
    found = cell * inward_force(potential_of(Chameleon(OMEGAM, -6.0, cell), delta, 1.0), radii / cell)
    newtons = cell * inward_force(inverse_laplacian(delta), radii / cell)
    assert (found < 0.3 * newtons / 3).all()
    np.testing.assert_allclose(found, expected, rtol=0.02)


def fifth_force_in_a_halo(model, mass, shells):
    """Over Newton's, in shells of R200c, from the mesh and the pairs. The halo is NFW, with c = 5."""
    box, centre, count = Box.of(FIDUCIAL, 32.0, 0.0), np.array([[16.1, 16.3, 15.8]]), 200_000
    snapshot, haloes = paint(box, [mass], centre, 5.0, count, np.random.default_rng(0))
    offsets, virials = snapshot.positions - centre, []
    for name in (model, "GR"):
        gravity = Gravity(with_gravity(FIDUCIAL, name), box.size, 64, softening=0.04)
        cells = gravity.sort(as_rows(2 * snapshot.positions, np.zeros((count, gravity.rows - 3))), count)
        gravity.mesh_kick(cells, 1.0, 1.0)
        gravity.pair_kick(cells, 1.0)
        pulls = (cells.points[3:6].T[np.argsort(cells.order)] * offsets).sum(axis=1)
        virials.append(
            np.histogram(np.linalg.norm(offsets, axis=1) / haloes.radii[0], shells, weights=pulls)[0]
        )
    return virials[0] / virials[1] - 1


@pytest.mark.parametrize("log10_mass", [13.0, 14.0, 14.6])
def test_below_the_mesh_a_halo_has_the_thin_shell_of_the_radial_equation(log10_mass):
    """Where the field has fallen to 0 there is no fifth force, and only the mass outside sources one."""
    radius, x = FIDUCIAL.halo_radius(log10_mass, 0.0), np.linspace(1e-3, 1, 1000)
    # Twice the potential of the mass outside x, over 3 c^2.
    outside = 2 / 3 * 100 * radius**2 / HUBBLE_DISTANCE**2 * 5 * (1 / (1 + 5 * x) - 1 / 6) / nfw_mass(5.0)
    core = x[outside > 1e-5].max(initial=0.0)
    expected = np.maximum(1 - nfw_mass(5 * core) / nfw_mass(5 * np.array([0.35, 0.8])), 0)
    found = 3 * fifth_force_in_a_halo("F5", 10**log10_mass, [0.25, 0.45, 0.6, 1.0])[::2]
    np.testing.assert_allclose(found[0], expected[0], atol=0.25)  # A core inside one cell is underscreened.
    np.testing.assert_allclose(found[1], expected[1], atol=0.15)


def test_below_the_mesh_a_halo_has_vainshteins_force():
    x, beta = np.array([0.35, 0.8]), 1 + (2 - OMEGAM)
    ratio = 8 * 200 * nfw_mass(5 * x) / nfw_mass(5.0) / x**3 / (9 * beta**2)
    expected = 2 * (np.sqrt(1 + ratio) - 1) / ratio / (3 * beta)
    found = fifth_force_in_a_halo("N1", 1e14, [0.25, 0.45, 0.6, 1.0])[::2]
    assert (expected < 0.4 / (3 * beta)).all()
    np.testing.assert_allclose(found, expected, atol=0.1 / (3 * beta))
