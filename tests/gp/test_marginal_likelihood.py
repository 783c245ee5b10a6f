"""The Gaussian process's fast paths, against reference implementations."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.spatial.distance import cdist

from rbfkit import NetworkSpec
from rbfkit.components.bases import Gaussian, Laplacian, Matern32, Matern52
from rbfkit.gp import kernel_operator
from rbfkit.gp.kernel import Kernel
from rbfkit.gp.likelihoods.gaussian import GaussianLikelihood
from rbfkit.gp.likelihoods.probit import ProbitLikelihood
from rbfkit.gp.linear_solvers import CholeskySolver, ConjugateGradientSolver
from rbfkit.gp.optimization import KernelObjective
from rbfkit.gp.priors import KernelPrior
from rbfkit.numerics.threads import limit_blas_threads
from rbfkit.preprocessing.metadata import FeatureKind, FeatureMetadata


def make_kernel(feature_count, precision_factor=1.0):
    ard_weights = np.random.default_rng(1).uniform(0.05, 0.3, (2, feature_count)) * [
        [1],
        [5 * precision_factor],
    ]
    ard_weights[1, 0] = 0
    return Kernel(
        (Matern32(), Laplacian()), ard_weights, np.array([1.0, 0.3]), np.full(feature_count, 0.1), 0.2, 0.05
    )


def compute_reference_kernel(kernel, X, groups=None):
    layers = zip(kernel.bases, kernel.ard_weights, kernel.amplitudes, strict=True)
    K = (
        sum(a * basis(cdist(X, X, "sqeuclidean", w=w)) for basis, w, a in layers)
        + (X * kernel.linear_variances) @ X.T
        + 1
    )
    return K if groups is None else K + kernel.group_variance * (groups[:, None] == groups)


@pytest.mark.parametrize("basis", [Gaussian(), Laplacian(), Matern32(), Matern52()])
def test_basis_float32_values_and_slope_match_reference(basis):
    r2 = np.geomspace(1e-2, 1e4, 500)
    np.testing.assert_allclose(basis(r2.astype(np.float32)), basis(r2), atol=1e-5)
    slope = (basis(r2 * (1 + 1e-6)) - basis(r2 * (1 - 1e-6))) / (2e-6 * r2)
    np.testing.assert_allclose(basis.slope(r2, basis(r2)), slope, rtol=1e-3, atol=1e-9)


@pytest.mark.parametrize("precision_factor", [1, 1e4])
def test_float32_kernel_is_accurate_at_short_distances(precision_factor):
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(100, 4)), 3, axis=0)
    X += rng.normal(size=(300, 4)) * rng.choice([0, 1e-3], (300, 1))
    kernel = make_kernel(4, precision_factor)
    points = kernel.scale_inputs(X, np.float32)
    np.testing.assert_allclose(
        kernel(points, points), compute_reference_kernel(kernel, X), atol=0.02 * kernel.noise_variance
    )


def make_objective(output_count, is_grouped, **settings):
    rng = np.random.default_rng(0)
    X, T = rng.normal(size=(130, 5)), rng.normal(size=(130, output_count))
    X[1] = X[0]
    metadata = FeatureMetadata(
        np.array([0, 0, 0, 1, 2]),
        np.array(
            [FeatureKind.VALUE, FeatureKind.RAMP, FeatureKind.RAMP, FeatureKind.VALUE, FeatureKind.CODE]
        ),
    )
    spec = NetworkSpec(learn=1, **settings)
    amplitudes = GaussianLikelihood.mean_log_amplitudes
    prior = KernelPrior.from_features(X, metadata, spec.bases, amplitudes, spec.linear is not False)
    groups = rng.integers(20, size=130) if is_grouped else None
    likelihood = GaussianLikelihood(T, rng.uniform(0.5, 2, 130), np.zeros(output_count), np.eye(output_count))
    return KernelObjective(prior, X, likelihood, groups, 130)


def test_loss_equals_negative_log_marginal_likelihood():
    objective = make_objective(1, True, layers=2)
    parameters = np.zeros(len(objective.prior.parameter_ids))
    kernel = objective.prior.build_kernel(parameters)
    noise_variances = kernel.noise_variance / objective.likelihood.row_weights
    covariance = compute_reference_kernel(kernel, objective.X, objective.groups) + np.diag(noise_variances)
    log_density = stats.multivariate_normal(cov=covariance).logpdf(objective.likelihood.targets[:, 0])
    expected = -log_density - 65 * np.log(2 * np.pi)  # the loss omits the constant n/2 log(2 pi)
    assert objective(parameters, np.arange(130))[0] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("output_count", "is_grouped", "settings"),
    [
        (1, False, {}),
        (3, True, {"layers": 3, "basis": "matern52"}),
        (1, False, {"linear": False, "layers": 2}),
    ],
)
def test_gradient_matches_finite_differences(output_count, is_grouped, settings):
    objective = make_objective(output_count, is_grouped, **settings)
    rows = np.arange(10, 120)
    rng = np.random.default_rng(2)
    parameters = rng.normal(size=len(objective.prior.parameter_ids)) * objective.prior.stds / 3
    gradient = objective(parameters, rows)[1]
    for step in 1e-5 * np.diag(objective.prior.stds):
        change = (objective(parameters + step, rows)[0] - objective(parameters - step, rows)[0]) / 2
        assert change * 1e5 == pytest.approx(gradient @ step * 1e5, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize(("sign", "mean", "variance"), [(1, 0.3, 0.5), (-1, 1.5, 2.0), (1, -3.0, 0.2)])
def test_probit_site_matches_tilted_moments(sign, mean, variance):
    likelihood = ProbitLikelihood(np.array([[sign]]), np.ones(1), np.array([0.4]), np.eye(1))
    ((target,),), (noise,) = likelihood.compute_sites(1.0, mean, variance)
    f = np.linspace(-15, 15, 20001)
    density = stats.norm.pdf(f, mean, variance**0.5) * stats.norm.cdf(sign * (f + 0.4))
    density /= integrate.trapezoid(density, f)
    tilted_mean = integrate.trapezoid(f * density, f)
    assert 1 / (1 / variance + 1 / noise) == pytest.approx(
        integrate.trapezoid((f - tilted_mean) ** 2 * density, f)
    )
    assert (mean / variance + target / noise) / (1 / variance + 1 / noise) == pytest.approx(tilted_mean)


@pytest.fixture(scope="module")
def linear_system():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1300, 4))
    groups = rng.integers(300, size=1300)
    kernel = make_kernel(4)
    targets = np.sin(2 * X[:, :2])
    noise_variances = rng.uniform(0.05, 0.5, 1300)
    K = compute_reference_kernel(kernel, X, groups)
    points = kernel.scale_inputs(X, np.float32, groups)
    inverse = np.linalg.inv(K + np.diag(noise_variances))
    return kernel, points, targets, noise_variances, K, inverse


def test_cholesky_solver_matches_explicit_inverse(linear_system):
    kernel, points, targets, noise_variances, _, inverse = linear_system
    alphas, diagonal = CholeskySolver(kernel, points).estimate_with_diagonal(targets, noise_variances)
    np.testing.assert_allclose(alphas, inverse @ targets, atol=0.01)
    np.testing.assert_allclose(diagonal, inverse.diagonal(), rtol=0.01)


def test_conjugate_gradient_is_accurate_and_independent_of_threads_and_cache(linear_system, monkeypatch):
    kernel, points, targets, noise_variances, K, inverse = linear_system

    def solve_system(thread_count):
        with limit_blas_threads():
            solver = ConjugateGradientSolver(kernel, points, np.random.default_rng(0), thread_count)
            return solver.solve(targets, noise_variances)

    alphas = solve_system(1)
    assert np.sqrt(np.mean((K @ (alphas - inverse @ targets)) ** 2)) < 0.02
    monkeypatch.setattr(kernel_operator, "MAX_CACHE_BYTES", 1)
    np.testing.assert_array_equal(solve_system(3), alphas)


def test_conjugate_gradient_converges_with_noise_below_float32_precision(linear_system):
    kernel, points, targets, _, _, _ = linear_system
    points = replace(points[np.arange(1300) // 2], groups=None)
    targets = targets[np.arange(1300) // 2]
    solver = ConjugateGradientSolver(kernel, points, np.random.default_rng(0), 1)
    alphas = solver.solve(targets, np.full(1300, 1e-12))
    assert np.abs(kernel(points, points) @ alphas - targets).max() < 0.05
