"""Which lone views are taken for noise."""

import numpy as np
import pytest
from sklearn.datasets import make_circles

from mvmc_dask import MVMC


def is_kept(view):
    rng = np.random.default_rng(1)
    blobs = 8 * np.eye(6)[rng.integers(3, size=len(view))] + rng.normal(size=(len(view), 6))
    return MVMC([3], random_state=0).fit({"blobs": blobs, "lone": view}).view_weights_["lone"] > 0


@pytest.mark.parametrize("n_rows", [150, 3000])
@pytest.mark.parametrize(
    ("kind", "parameters", "width"),
    [
        ("uniform", (), 1),
        ("uniform", (), 5),
        ("exponential", (), 3),
        ("poisson", (3,), 4),
        ("standard_t", (3,), 200),
    ],
)
def test_noise_that_is_not_gaussian_is_left_out(kind, parameters, width, n_rows):
    assert not is_kept(getattr(np.random.default_rng(0), kind)(*parameters, size=(n_rows, width)))


@pytest.mark.parametrize(
    "centres",
    [
        pytest.param([[0, 0], [6, 0], [3, 5.2]], id="triangle"),
        pytest.param([[x, y] for x in (0, 6, 12) for y in (0, 6, 12)], id="grid"),
        pytest.param(4.3 * np.eye(5), id="simplex"),
    ],
)
def test_clusters_that_leave_the_features_uncorrelated_are_kept(centres):
    rng = np.random.default_rng(0)
    places = np.pad(centres, [(0, 0), (0, 2)])[rng.integers(len(centres), size=150)]
    assert is_kept(places + rng.normal(size=places.shape))


@pytest.mark.parametrize(
    ("shares", "gap", "spread"),
    [([0.5, 0.5], 3, 1), ([0.9, 0.1], 4, 1), ([0.997, 0.003], 20, 1), ([0.2] * 5, 1, 0)],
)
def test_one_feature_with_touching_uneven_or_discrete_clusters_is_kept(shares, gap, spread):
    rng = np.random.default_rng(0)
    places = gap * rng.choice(len(shares), (1000, 1), p=shares)
    assert is_kept(places + spread * rng.normal(size=places.shape))


@pytest.mark.parametrize("n_constant", [0, 1])
def test_rings_are_kept(n_constant):
    rings = make_circles(500, noise=0.06, factor=0.5, random_state=0)[0]
    assert is_kept(np.hstack([rings, np.ones((500, n_constant))]))
