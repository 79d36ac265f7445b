import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import NearestNeighbors

from mvmc_dask.graph import Layout, kernel_widths, laplacian_of
from mvmc_dask.graph.neighbours import nearest
from tests import reference


@given(st.integers(0, 10**6), st.integers(7, 900), st.integers(2, 20), st.sampled_from([1e-9, 1e9]))
def test_neighbours_are_as_near_as_scikit_learns(seed, n, width, unit):
    points = (np.random.default_rng(seed).normal(size=(n, width)) + 1000) * unit
    expected, _ = NearestNeighbors(n_neighbors=5, algorithm="kd_tree").fit(points).kneighbors()
    np.testing.assert_allclose(nearest(points, 5)[1] / unit**2, (expected / unit) ** 2, atol=1e-4)


def test_too_few_rows_leave_places_without_weight():
    indices, distances = nearest(np.array([[0.0], [1], [3]]), 4)
    assert indices[0].tolist() == [1, 2, 0, 0]
    assert distances[0].tolist() == [1, 9, np.inf, np.inf]


def test_the_laplacian_is_the_naive_one():
    rng = np.random.default_rng(0)
    views = {"a": rng.normal(size=(80, 3)), "b": rng.normal(size=(80, 30))}
    widths = kernel_widths(list(views.values()), 5)
    naive = reference.laplacian(
        map(reference.affinity, views.values(), [5, 5], widths, strict=True)
    )
    np.testing.assert_allclose(laplacian_of(views).toarray(), naive / naive.diagonal().mean(), 1e-6)


@given(st.integers(4, 200_000), st.sampled_from([64, 1000, 4096, 50_000]))
def test_the_layout_holds_each_row_once_in_tiles_within_the_limit(n, graph_rows):
    layout, seen = Layout(n, graph_rows, seed=0), []
    for block in range(layout.n_blocks):
        rows = layout.rows(block)
        blocks, positions = layout.locate(rows)
        assert (blocks == block).all()
        np.testing.assert_array_equal(positions, np.arange(len(rows)))
        seen += [rows[tile] for tile in layout.tiles(block)]
    assert max(map(len, seen)) <= graph_rows
    assert (len(seen) == 1) == (n <= graph_rows)
    np.testing.assert_array_equal(np.sort(np.concatenate(seen)), np.arange(n))


def test_a_tile_is_a_fair_sample_of_sorted_rows():
    layout = Layout(1_000_000, 4096, seed=0)
    tenths = layout.rows(3)[layout.tiles(3)[0]] // 100_000
    assert np.abs(np.bincount(tenths) / len(tenths) - 0.1).max() < 0.03
