"""The blocked sweeps, over several blocks and tiles, against the n × n reference."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from mvmc_dask import MVMC, MVMCC
from mvmc_dask.datasets import PLANTED, Planted, checkerboards
from mvmc_dask.engine.blocks import Blocks
from mvmc_dask.engine.scratch import Scratch
from mvmc_dask.engine.sweeps import Seed, Sweeper
from mvmc_dask.graph import Layout, weighted_neighbours
from mvmc_dask.solver import (
    Centres,
    PenalisedRules,
    Penalties,
    first_solution,
    matrix_power,
    sweep_until_settled,
)
from mvmc_dask.variants import Checkerboards
from tests import reference

N = 96
LAYOUT = Layout(N, graph_rows=24, seed=0, block_rows=48, run_rows=8)
TILES = [LAYOUT.rows(b)[tile] for b in range(LAYOUT.n_blocks) for tile in LAYOUT.tiles(b)]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-8 * max(abs(expected).max(), 1e-3))


def leading(view, count):
    vectors, values, _ = np.linalg.svd(view - view.mean(axis=0), full_matrices=False)
    return np.sqrt(N) * vectors[:, :count] * values[:count] / values[0]


def scrambled(truth):
    rng, labels = np.random.default_rng(0), np.column_stack(list(truth.values()))
    return np.where(rng.random(labels.shape) < 0.3, rng.permutation(labels), labels)


def write_blocks(folder, views, features, given, h):
    """The blocks of the solver, and the L of the same neighbours."""
    blocks = Blocks(
        Scratch.create(str(folder), None),
        LAYOUT,
        features.shape[1],
        given.shape[1],
        len(views),
        4,
        h,
    )
    neighbours, weights = np.empty((N, len(views), 4), int), np.empty((N, len(views), 4), "f4")
    affinities = np.zeros((len(views), N, N))
    for tile in TILES:
        found, weights[tile] = weighted_neighbours([v[tile] for v in views], [1] * len(views), 4)
        neighbours[tile] = tile[found]
        for matrix, view in zip(affinities, views, strict=True):
            matrix[np.ix_(tile, tile)] = reference.affinity(view[tile], 4, 1).astype("f4")
    for table in [*blocks.graph.values(), *blocks.laplacian_parts]:
        table.create()
    arrays = {
        "embedding": features,
        "given": given,
        "has_view": np.ones((N, len(views)), bool),
        "neighbors": neighbours,
        "neighbor_weights": weights,
    }
    degrees = [
        blocks.write_graph(b, {name: array[LAYOUT.rows(b)] for name, array in arrays.items()})
        for b in range(LAYOUT.n_blocks)
    ]
    graph = reference.laplacian(affinities)
    return blocks, sum(degrees) / N, graph / graph.diagonal().mean()


def compare_sweeps(blocks, mean_degree, features, given, dense, solution, factorisation):
    start = dense.labels.copy()
    basis = features @ matrix_power(features.T @ features, -0.5) / np.sqrt(N)
    sweeper = Sweeper(blocks, mean_degree, Seed(np.arange(N), start, None))
    for after in sweep_until_settled(solution, PenalisedRules(factorisation), sweeper, 5, 0):
        assert after.latest == after.attempts
        dense.sweep()
        common, labels = (blocks.in_input_order(t).compute() for t in blocks.state(after.latest))
        np.testing.assert_array_equal(labels, dense.labels)
        assert_close(basis @ common.T, dense.u)
        z = after.columns.assemble(features, common, labels, given)
        for k, matrix in enumerate(after.maps):
            assert_close(basis @ (z @ matrix).T, dense.d(k))
        assert after.objective[-1] == pytest.approx(dense.objective(), rel=1e-8)
    assert dense.sweeps == 5
    assert (dense.labels != start).any()
    return after


@pytest.mark.parametrize(
    ("penalties", "groupings", "with_given"),
    [
        (Penalties(), "ab", False),
        (Penalties(commonality=False), "ab", False),
        (Penalties(lambda1=2, lambda2=20, alpha=2), "abc", False),
        (Penalties(), "a", True),
    ],
    ids=["default", "nU", "three clusterings", "given"],
)
def test_mvmc(tmp_path, penalties, groupings, with_given):
    lengths = {"x": {"a": 4, "b": 4}, "y": {"b": 3, "c": 4}}
    views, truth = Planted(N, {"a": 3, "b": 2, "c": 2}, lengths, n_features=8).draw()
    views = [leading(view, 4) for view in views.values()]
    features, labels = leading(np.hstack(views), 6), scrambled({g: truth[g] for g in groupings})
    given = np.eye(2)[truth["b"]] if with_given else np.empty((N, 0))
    blocks, mean_degree, graph = write_blocks(tmp_path, views, features, given, len(groupings))
    z0 = reference.self_representation(features)
    spans = np.random.default_rng(0).normal(size=(len(groupings), 6, 5))
    centres = Centres(np.array([reference.projector(span) for span in spans]))
    basis = features @ matrix_power(features.T @ features, -0.5)
    subspaces = [reference.projector(basis @ span) for span in spans]
    dense = reference.Dense(z0, graph, TILES, labels, penalties, given, subspaces=subspaces)
    solution = first_solution(features, labels, list(dense.counts), penalties, given, centres)
    compare_sweeps(blocks, mean_degree, features, given, dense, solution, centres)


def test_mvmcc(tmp_path, monkeypatch):
    for limit in ("LEVEL_COST", "LEVEL_NOISE"):  # so that the levels take part
        monkeypatch.setattr(f"mvmc_dask.variants.checkerboards.{limit}", np.inf)
    raw, truth, _ = checkerboards(N, [3, 2], [3, 4], n_features=24, noise=1)
    levels = [view.mean(axis=0) for view in raw.values()]
    raw = {name: view - view.mean(axis=0) for name, view in raw.items()}
    views = {name: leading(view, 4) for name, view in raw.items()}
    features, labels, given = (
        leading(np.hstack(list(views.values())), 8),
        scrambled(truth),
        np.empty((N, 0)),
    )
    blocks, mean_degree, graph = write_blocks(tmp_path, list(views.values()), features, given, 2)
    boards = Checkerboards.of(
        features,
        views,
        {name: view.T @ features / N for name, view in raw.items()},
        matrix_power(features.T @ features / N, -0.5),
        levels,
        [3, 4],
        seed=0,
    )
    solution = first_solution(features, labels, [3, 2], Penalties(), None, boards)
    assert any(fit.features.levels.any() for fit in solution.fits)
    denoised = [reference.projector(features) @ view for view in raw.values()]
    dense = reference.Dense(
        reference.self_representation(features),
        graph,
        TILES,
        labels,
        Penalties(),
        views=[view / np.linalg.norm(view, 2) for view in denoised],
        targets=[reference.self_representation(view) for view in views.values()],
        levels=[fit.features.levels for fit in solution.fits],
        feature_labels=[fit.features.labels for fit in solution.fits],
    )
    after = compare_sweeps(blocks, mean_degree, features, given, dense, solution, boards)
    for fit, labels, basis, view in zip(
        after.fits, dense.feature_labels, dense.bases, denoised, strict=True
    ):
        np.testing.assert_array_equal(fit.features.labels, labels)
        assert_close(fit.features.block_means[labels], basis * np.linalg.norm(view, 2))


def test_the_fitted_matrices_give_the_reported_objective():
    views, _ = replace(PLANTED["weak"], n_samples=300, views={"x": {"a": 12, "b": 9}}).draw()
    model = MVMC([5, 3], graph_rows=100, random_state=0).fit(views)
    p = model.result_.model.settings.penalties
    z0 = reference.self_representation(model.result_.dataset["embedding"].to_numpy())
    u, graph = model.commonality_.compute(), model.laplacian_.compute().toarray()
    ds = [each.compute() for each in model.individuality_]
    bases = np.split(model.result_.dataset["cluster_basis"].to_numpy(), [5], axis=1)
    total = p.lambda1 * reference.hsic(*ds)
    total += 2 * np.trace(u @ (p.lambda2 * graph + p.delta * np.eye(300)) @ u.T)
    for d, basis, labels in zip(ds, bases, model.labels_.T, strict=True):
        total += p.alpha * np.sum((z0 - u - d) ** 2) + np.sum((u + d - basis[:, labels]) ** 2)
    assert total == pytest.approx(model.objective_[-1], rel=1e-8)


@pytest.mark.parametrize("co", [False, True], ids=["Eq. 6", "Eq. 7"])
def test_the_printed_model(co):
    views = {k: v.astype("f4") for k, v in checkerboards(N, [3, 2], [3, 4], 12)[0].items()}
    options = {"preset": "paper", "max_iter": 20, "random_state": 3}
    model = (MVMCC([3, 2], [3, 4], **options) if co else MVMC([3, 2], **options)).fit(views)
    raw = [view.astype(float) for view in views.values()]
    z0 = reference.projector(np.hstack(raw))

    graph = model.laplacian_.compute().toarray()
    expected = reference.laplacian([reference.affinity(x, 5, pdist(x).std()) for x in raw])
    np.testing.assert_allclose(graph, expected, rtol=1e-6, atol=1e-30)

    starts = np.split(np.random.default_rng([3, 0, 1]).random((N, 5)), [3], axis=1)
    rng, errors = np.random.default_rng([3, 2]), 0
    for k, (name, view) in enumerate(zip(views, raw, strict=True)):
        data, first = (view.T, rng.random((12, 3 + k))) if co else (z0, None)
        memberships, features, error = reference.printed_factorisation(data, starts[k], 20, first)
        errors += np.array(error)
        assert_close(model.memberships_[k].compute(), memberships)
        np.testing.assert_array_equal(model.labels_[:, k], memberships.argmax(axis=1))
        if co:
            assert_close(model.feature_memberships_[name].to_numpy(), features)

    u, rest = reference.printed_commonality(z0, graph, 2, 10, 100, model.n_iter_ - 20)
    assert_close(model.commonality_.compute(), u)
    at_rest = 20 / (N - 1) ** 2 * reference.hsic(z0, z0)
    np.testing.assert_allclose(model.objective_, np.r_[errors + at_rest, errors[-1] + rest], 1e-8)
    for d in model.individuality_:
        assert_close(d.compute(), z0 - u)
    assert model.constraint_residual_ < 1e-4


def test_the_printed_constraint_holds_when_the_rank_is_n():
    rng = np.random.default_rng(0)
    views = [rng.normal(size=(30, 80)) * 1e4, rng.poisson(1, (30, 5))]
    model = MVMC([2, 3], preset="paper", max_iter=5, random_state=0).fit(views)
    whole = (model.commonality_ + model.individuality_[1]).compute()
    for view in views:
        assert np.linalg.norm(view.T - view.T @ whole) < 1e-4 * np.linalg.norm(view)
    assert model.constraint_residual_ < 1e-4
