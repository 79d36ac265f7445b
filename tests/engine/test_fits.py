"""One solver, wherever it runs and however the views arrive."""

import gc
import logging
import tempfile
from dataclasses import replace

import dask
import dask.array as da
import numpy as np
import pytest
from scipy import sparse

from mvmc_dask import MVMC, open_result, open_views
from mvmc_dask.datasets import PLANTED
from mvmc_dask.engine import sweeps
from mvmc_dask.errors import InputError
from mvmc_dask.metrics import matched_nmi
from mvmc_dask.store import write_store


@pytest.fixture(scope="module")
def planted():
    """More rows than the sample holds, so that every stage has several blocks."""
    return replace(PLANTED["mixed"], n_samples=20_000, n_features=12).draw()


@pytest.fixture(scope="module")
def fitted(planted):
    return MVMC([4, 3], random_state=0).fit(planted[0])


@pytest.fixture
def store(tmp_path):
    write_store(open_views(replace(PLANTED["mixed"], n_samples=600).draw()[0]), tmp_path / "store")
    return tmp_path / "store"


def test_threads_and_a_cluster_agree_at_any_chunk_size(planted, fitted, client):
    views, truth = planted
    assert matched_nmi(fitted.labels_, truth).min() > 0.98
    sizes = [(777, 5), ((0, 19_999, 0, 1), 12), (6000, 1)]
    lazy = {name: da.from_array(views[name], size) for name, size in zip(views, sizes, strict=True)}
    lazy["view0"] = lazy["view0"][da.ones(20_000, dtype=bool, chunks=777)]  # of unknown length
    with client.as_current():
        model = MVMC([4, 3], random_state=0).fit(lazy)
        np.testing.assert_array_equal(model.labels_, fitted.labels_)
        corner = model.commonality_[:5, -5:].compute()
    np.testing.assert_allclose(model.objective_, fitted.objective_, rtol=1e-6)
    np.testing.assert_allclose(corner, fitted.commonality_[:5, -5:].compute(), atol=1e-9)


def test_tiles_give_the_clusterings_of_the_whole_graph(planted, fitted):
    whole = MVMC([4, 3], graph_rows=20_000, random_state=0).fit(planted[0])
    assert matched_nmi(whole.labels_, fitted.labels_).min() >= 0.99


def test_rows_sorted_by_cluster(planted):
    views, truth = planted
    order = np.lexsort(list(truth.values()))
    model = MVMC([4, 3], random_state=1).fit({name: view[order] for name, view in views.items()})
    assert (
        matched_nmi(model.labels_, {name: each[order] for name, each in truth.items()}).min() > 0.98
    )


def test_two_reads_of_a_narrow_view_and_graphs_that_do_not_grow(planted):
    reads, sizes = [], []

    def counted(block):
        reads.append(len(block))
        return block

    def scheduler(graph, keys, **options):
        names = [str(key) for key in graph.__dask_graph__()]
        if any("sweep_block" in name for name in names):
            sizes.append(len(names))
        return dask.get(graph, keys, **options)

    view = da.from_array(planted[0]["view0"], (5000, -1)).map_blocks(counted, meta=np.empty((0, 0)))
    with dask.config.set(scheduler=scheduler):
        MVMC([4, 3], tol=0, max_iter=4, random_state=0).fit([view])
    assert sum(reads) == 2 * 20_000
    assert len(sizes) >= 3
    assert len(set(sizes)) == 1


def test_wide_sparse_views_stay_sparse(monkeypatch):
    rng, n, width = np.random.default_rng(0), 9000, 30_000
    truth = {"topic": rng.integers(4, size=n), "site": rng.integers(3, size=n)}
    words = np.hstack(
        [
            truth["topic"][:, None] * 300 + rng.integers(300, size=(n, 12)),
            2000 + truth["site"][:, None] * 300 + rng.integers(300, size=(n, 12)),
            rng.integers(width, size=(n, 20)),
        ]
    )
    counts = sparse.coo_array(
        (np.ones(words.size), (np.arange(n).repeat(44), words.ravel())), (n, width)
    )
    toarray = sparse.csr_array.toarray

    def small_only(matrix, *args, **options):
        assert np.prod(matrix.shape) < n * width / 100
        return toarray(matrix, *args, **options)

    monkeypatch.setattr(sparse.csr_array, "toarray", small_only)
    model = MVMC([4, 3], random_state=0)
    assert model.plan({"text": counts}).reads == {"text": 4}
    assert matched_nmi(model.fit({"text": counts}).labels_, truth).min() > 0.98


def test_an_earlier_result_lends_its_graph_only_to_the_same_data(planted, fitted, tmp_path):
    fitted.result_.save(tmp_path / "result")
    earlier = open_result(tmp_path / "result")
    again = MVMC([4, 3], lambda1=3, random_state=0).fit(planted[0], reuse=earlier)
    afresh = MVMC([4, 3], lambda1=3, random_state=0).fit(planted[0])
    assert "basis" not in again.result_.timings
    np.testing.assert_allclose(again.objective_, afresh.objective_, rtol=1e-12)

    changed = planted[0] | {"view1": planted[0]["view1"].copy()}
    changed["view1"][12_345, 3] += 1
    assert "basis" in MVMC([4, 3], random_state=0).fit(changed, reuse=earlier).result_.timings


def interrupt_at_sweep(monkeypatch, number):
    run = sweeps.Sweeper.__call__

    def failing(self, step, read, write):
        if write == number:
            raise KeyboardInterrupt
        return run(self, step, read, write)

    monkeypatch.setattr(sweeps.Sweeper, "__call__", failing)


@pytest.mark.parametrize("number", [1, 3])
def test_an_interrupted_fit_resumes_to_the_same_end(store, tmp_path, monkeypatch, caplog, number):
    model = MVMC([4, 3], work_dir=tmp_path / "work", random_state=0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at_sweep(patch, number)
        model.fit(store)
    with caplog.at_level(logging.INFO, "mvmc_dask"):
        model.fit(store)
    assert "basis" not in model.result_.timings
    assert ("resumed after sweep 2" in caplog.text) == (number == 3)
    np.testing.assert_array_equal(
        model.objective_, MVMC([4, 3], random_state=0).fit(store).objective_
    )


def test_equal_fits_do_not_take_each_others_rows(store, tmp_path):
    first, second = (MVMC([4, 3], work_dir=tmp_path, random_state=0).fit(store) for _ in range(2))
    expected = second.labels_
    second.result_.discard_scratch()
    np.testing.assert_array_equal(first.labels_, expected)


def test_a_lost_work_file_is_an_error_and_the_next_run_starts_afresh(store, tmp_path, monkeypatch):
    model = MVMC([4, 3], work_dir=tmp_path / "work", random_state=0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at_sweep(patch, 3)
        model.fit(store)
    next((tmp_path / "work").glob("*/embedding/0")).unlink()
    with pytest.raises(OSError, match="embedding/0 is missing"):
        model.fit(store)
    assert "basis" in model.fit(store).result_.timings


@pytest.mark.parametrize("own_folder", [False, True])
def test_scratch_lives_as_long_as_a_lazy_array_and_no_longer(
    store, tmp_path, monkeypatch, own_folder
):
    work = tmp_path / "work"
    work.mkdir()
    (work / "mine.txt").write_text("not the product's")
    monkeypatch.setattr(tempfile, "tempdir", str(work))
    matrix = MVMC([4, 3], work_dir=work if own_folder else None).fit(store).commonality_
    gc.collect()
    assert np.abs(matrix.compute()).max() > 0
    del matrix
    gc.collect()
    assert [path.name for path in work.iterdir()] == ["mine.txt"]


def test_a_job_that_cannot_fit_is_refused_before_the_work(planted, monkeypatch):
    monkeypatch.setattr("mvmc_dask.engine.inputs.worker_memory", lambda client: 2**22)
    with pytest.raises(InputError, match="more memory"):
        MVMC([4, 3]).fit(planted[0])
    monkeypatch.undo()
    monkeypatch.setattr("mvmc_dask.engine.planning.free_bytes", lambda path: 2**20)
    with pytest.raises(InputError, match="scratch space"):
        MVMC([4, 3]).fit(planted[0])
