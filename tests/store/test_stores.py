import json
import shutil
import tracemalloc

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray as xr
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mvmc_dask.errors import InputError
from mvmc_dask.store import (
    ColumnWriter,
    ViewWriter,
    annotations,
    describe_store,
    feature_names,
    is_sparse,
    open_group,
    open_views,
    publishing,
    reading,
    sample_ids,
    write_dataset,
    write_store,
    writing,
)
from tests.s3 import s3, s3_server  # noqa: F401

DENSE = np.random.default_rng(0).normal(size=(40, 6)).astype("f4")
SPARSE = sp.random_array((40, 50), density=0.1, rng=0, format="csr")
IDS = [f"ü{row}" for row in range(40)]
COLUMNS = {
    "cell type": np.array(["a", "b"] * 20),
    "zeros": np.zeros(40, int),
    "flag": np.arange(40) > 9,
    "day": pd.date_range("2020", periods=39).insert(3, pd.NaT).to_numpy(),
    "wait": pd.to_timedelta(range(40), "s").to_numpy(),
}


def write_example(path):
    views = open_views({"z ü": pd.DataFrame(DENSE, IDS, list("abcdef")), "words": SPARSE})
    write_store(views.assign_coords({k: ("sample", v) for k, v in COLUMNS.items()}), path)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "MOST_CHUNK_ROWS", 8)
    write_example(tmp_path / "store")
    return tmp_path / "store"


def plain_group(path, values=DENSE, chunks=(8, 6), zarr_format=3, **encoding):
    dataset = xr.Dataset({"a": (("sample", "f"), values), "k": ("sample", np.arange(40) // 20)})
    encodings = {"a": {"chunks": chunks, **encoding}, "k": {"chunks": (10,)}}
    dataset.to_zarr(path, encoding=encodings, zarr_format=zarr_format, consolidated=False)
    return path


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("where", ["tmp_path", "s3"])
def test_a_store_reads_back_here_and_in_xarray(where, request):
    path = f"{request.getfixturevalue(where)}/my [1] store.zarr"
    write_example(path)
    views = open_views(path, block_bytes=15 * 256)
    assert list(views) == ["z ü", "words"]
    assert views.encoding["source"] == path
    assert not views.indexes
    assert views["z ü"].dtype == "f4"
    assert_array_equal(views["z ü"], DENSE)
    assert is_sparse(views["words"])
    assert_array_equal(views["words"].values, SPARSE.toarray())
    assert sample_ids(views).compute().tolist() == IDS
    assert feature_names(views, "z ü").tolist() == list("abcdef")
    theirs = xr.open_zarr(path)
    assert_array_equal(theirs["z ü"], DENSE)
    assert "zeros" in theirs.coords
    for name, values in COLUMNS.items():
        assert_array_equal(annotations(views)[name], values)
        assert_array_equal(theirs[name].values, values)


def test_describe_store(store):
    description = json.loads(json.dumps(describe_store(store)))
    assert description["n_samples"] == 40
    assert description["views"]["z ü"]["n_features"] == 6
    assert description["views"]["words"]["n_entries"] == SPARSE.nnz
    assert description["annotations"]["cell type"] == "text"


def test_only_an_untouched_dataset_names_its_source(store):
    views = open_views(store)
    assert open_views(views, block_bytes=2000).encoding["source"] == str(store)
    for edited in [views.isel(sample=slice(9)), views.drop_vars("words"), xr.open_zarr(store)]:
        assert "source" not in open_views(edited).encoding


def test_a_sparse_view_that_xarray_skipped_is_pointed_out(store, caplog):
    assert list(open_views(xr.open_zarr(store))) == ["z ü"]
    assert "lacks its store's views ['words']" in caplog.text


def test_a_store_can_be_rewritten_from_itself(store):
    write_store(open_views(store).isel(sample=slice(5, 30)), store)
    assert_array_equal(open_views(store)["z ü"], DENSE[5:30])
    assert_array_equal(open_views(store)["words"].values, SPARSE.toarray()[5:30])


@pytest.mark.parametrize(
    ("file", "variable"),
    [("z ü/c/2/0", "z ü"), ("_sparse/words/data/c/0", "words"), ("sample/c/1", "sample")],
)
@pytest.mark.parametrize("harm", ["delete", "truncate"])
def test_a_harmed_chunk_is_never_read_as_zeros(store, file, variable, harm):
    opened = open_views(store)
    if harm == "delete":
        (store / file).unlink()
    else:
        (store / file).write_bytes((store / file).read_bytes()[:11])
    with pytest.raises(InputError, match="store is incomplete or damaged"):
        opened[variable].to_numpy()
    with pytest.raises(InputError, match="store is incomplete or damaged"):
        open_views(store)[variable].to_numpy()


@pytest.mark.parametrize("lost", ["zarr.json", "_mvmc", "_sparse", "zeros", "z ü/zarr.json"])
def test_lost_metadata_is_refused(store, lost):
    shutil.rmtree(store / lost) if (store / lost).is_dir() else (store / lost).unlink()
    with pytest.raises(InputError, match="incomplete or damaged"):
        open_views(store)


def test_other_things_are_refused_by_name(store, tmp_path):
    zarr.create_array(tmp_path / "array", data=DENSE)
    zarr.create_group(tmp_path / "bare").create_array("a", data=DENSE)
    for path, cause in [
        ("no", "not exist"),
        (".", "not a Zarr"),
        ("array", "one Zarr array"),
        ("bare", "named dimensions"),
    ]:
        with pytest.raises(InputError, match=cause):
            open_views(tmp_path / path)
    with pytest.raises(InputError, match="a result is needed"):
        open_group(store, "result")
    zarr.open_group(store).attrs["mvmc_format_version"] = 2
    with pytest.raises(InputError, match="Upgrade"):
        open_views(store)


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"zarr_format": 2},
        {"chunks": (40, 1)},
        {"chunks": (1, 6), "compressors": None},
        {"chunks": (40, 6), "compressors": None},
        {"chunks": (4, 3), "shards": (8, 6)},
        {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -99, "compressors": None},
    ],
)
def test_a_plain_group_needs_no_ingest(tmp_path, layout):
    values = np.where(DENSE > 2, np.nan, DENSE.round())
    views = open_views(plain_group(tmp_path / "g", values, **layout), block_bytes=16 * 256)
    assert list(views) == ["a"]
    assert len(views["a"].chunks[0]) == 3
    assert_array_equal(views["a"], values)
    assert_array_equal(annotations(views)["k"], np.arange(40) // 20)  # Zarr omitted the zeros


def test_samples_may_be_the_second_dimension(tmp_path):
    dataset = xr.Dataset({"a": (("f", "sample"), DENSE.T)}, {"sample": IDS, "f": range(6)})
    dataset.drop_vars("sample").chunk(sample=7).to_zarr(tmp_path, mode="w", consolidated=False)
    assert_array_equal(open_views(tmp_path)["a"], DENSE)


def test_a_plain_group_with_a_lost_chunk_is_refused(tmp_path):
    opened = open_views(plain_group(tmp_path / "g"))
    (tmp_path / "g/a/c/1/0").unlink()
    with pytest.raises(InputError, match="a/c/1/0"):
        opened["a"].compute()
    with pytest.raises(InputError, match=r"a\[8:16, 0:6\].*write_empty_chunks"):
        open_views(tmp_path / "g")


def test_tall_chunks_are_read_in_strips_or_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_LEAST_CHUNK_LIMIT", 0)
    wide = np.tile(DENSE, 20)
    columns = open_views(plain_group(tmp_path / "c", wide, (40, 1)), block_bytes=2000)["a"]
    assert max(columns.chunks[0]) == 4
    assert len(columns.data.dask) == 10
    assert_array_equal(columns[:4], wide[:4])
    with pytest.raises(InputError, match="chunks of rows"):
        open_views(plain_group(tmp_path / "one", wide, (40, 120)), block_bytes=2000)
    assert describe_store(tmp_path / "one")["n_samples"] == 40


@settings(max_examples=10)
@given(st.lists(st.integers(0, 40), max_size=5).map(sorted), st.sampled_from([4, 7, 64]))
def test_appending_in_any_blocks(tmp_path_factory, cuts, chunk_rows):
    path = tmp_path_factory.mktemp("appended") / "store"
    with pytest.MonkeyPatch.context() as patch, publishing(path, "views") as url:
        patch.setattr(writing, "MOST_CHUNK_ROWS", chunk_rows)
        writers = ViewWriter(url, "s"), ViewWriter(url, "d"), ColumnWriter(url, "sample")
        for writer, values in zip(writers, [SPARSE, DENSE, np.array(IDS)], strict=True):
            for start, stop in zip([0, *cuts], [*cuts, 40], strict=True):
                writer.append(values[start:stop])
            writer.close()
    views = open_views(path)
    assert list(views) == ["s", "d"]
    assert_array_equal(views["d"], DENSE)
    assert_array_equal(views["s"].values, SPARSE.toarray())
    assert sample_ids(views).compute().tolist() == IDS


def test_appending_refuses_what_would_be_lost(tmp_path):
    with (
        pytest.raises(InputError, match="number of rows"),
        publishing(tmp_path / "s", "views") as url,
    ):
        counts, words = ViewWriter(url, "counts"), ViewWriter(url, "words")
        counts.append(np.ones((2, 3), int))
        with pytest.raises(InputError, match="int64 to float64"):
            counts.append(np.full((2, 3), 0.5))
        with pytest.raises(InputError, match="3 features"):
            counts.append(np.ones((2, 4), int))
        words.append(SPARSE)
        counts.close()
        words.close()
    assert not list(tmp_path.iterdir())


def test_sparse_blocks_follow_the_entries_not_the_rows(tmp_path):
    heavy = sp.vstack(
        [sp.csr_array(np.ones((1200, 1000), "f4")), sp.csr_array((3000, 1000), dtype="f4")]
    )
    write_store({"s": heavy, "none": sp.csr_array((4200, 5))}, tmp_path / "s")
    views = open_views(tmp_path / "s", block_bytes=2**21)
    blocks = dask.compute(*views["s"].data.to_delayed().ravel())
    assert max(block.nnz for block in blocks) < 1.01 * 2**18
    assert (sp.vstack(blocks) != heavy).nnz == 0
    assert not views["none"].values.any()


def test_ragged_chunks_are_written_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "MOST_CHUNK_ROWS", 8)
    ragged = da.from_array(DENSE, chunks=((3, 0, 20, 17), (1, 5)))
    dataset = xr.Dataset({"a": (("sample", "f"), ragged), "x": 2.5, "none": ("n", np.zeros(0))})
    with publishing(tmp_path / "r", "result") as url:
        write_dataset(dataset.assign_attrs(note={"k": [1]}), url)
    xr.testing.assert_identical(
        open_group(tmp_path / "r", "result"), dataset.assign_attrs(note={"k": [1]})
    )


def test_writing_and_reading_hold_a_few_blocks_only(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "CHUNK_BYTES", 2**20)
    lazy = da.random.default_rng(0).random((100 * 1024, 128), chunks=(1024, 128))
    tracemalloc.start()
    with dask.config.set(scheduler="synchronous"):
        write_store(open_views(lazy, block_bytes=2**20), tmp_path / "s")
        total = open_views(tmp_path / "s", block_bytes=2**20)["view_0"].data.sum().compute()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == pytest.approx(lazy.sum().compute())
    assert peak < lazy.nbytes / 3
