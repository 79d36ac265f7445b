import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from mvmc_dask.errors import InputError
from tests.readers.stored import load, numbers

A, B = numbers(30, 5), numbers(30, 40, seed=1)
Y = np.arange(30.0)[:, None] % 3 + 1
KERNEL = A @ A.T


def save_v5(path, variables):
    def plain(value):
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if not isinstance(value, list):
            return value
        cell = np.empty(len(value), object)
        for i, item in enumerate(value):
            cell[i] = item
        return cell

    scipy.io.savemat(path, plain(variables))


def save_v73(path, variables):
    def write(group, name, value):
        if isinstance(value, dict):
            node = group.create_group(name)
            for key, item in value.items():
                write(node, key, item)
        elif isinstance(value, list):
            refs = group.file.require_group("#refs#")
            items = [[write(refs, str(len(refs)), item).ref] for item in value]
            node = group.create_dataset(name, data=items, dtype=h5py.ref_dtype)
        elif isinstance(value, str):
            node = group.create_dataset(name, data=[[ord(c)] for c in value], dtype="u2")
            node.attrs["MATLAB_class"] = np.bytes_("char")
        elif sp.issparse(value):
            node, columns = group.create_group(name), value.tocsc()
            node.attrs["MATLAB_sparse"] = value.shape[0]
            node["data"] = columns.data
            node["ir"], node["jc"] = columns.indices.astype("u8"), columns.indptr.astype("u8")
        else:
            node = group.create_dataset(name, data=np.atleast_2d(value).T)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            write(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.0 MAT-file")


@pytest.fixture(params=[save_v5, save_v73])
def read(request, tmp_path):
    def read(variables, **options):
        request.param(tmp_path / "data.mat", variables)
        return load(tmp_path, tmp_path / "data.mat", **options)

    return read


LAYOUTS = {
    "cell": {"X": [A, B], "y": Y},
    "sparse columns, labels in a cell": {
        "data": [sp.csc_array(A.T), sp.csc_array(B.T)],
        "truelabel": [Y.T, Y.T],
    },
    "separate, mixed": {"X1": A, "X2": B.T, "gt": Y, "k": 3.0},
    "names beside the cell": {"X": [A, B], "Y": Y, "classes": ["cat", "dog", "eel"]},
    "views repeated by name": {"X": [A, B], "Y": Y, "bbc": A, "reuters": B},
    "labels for each view": {"X": [A, B], "y0": np.hstack([Y, Y])},
    "one-hot labels": {"fea": [A, B], "Y": np.eye(3)[np.arange(30) % 3].T},
    "one-hot labels under any name": {"X1": A, "X2": B, "L": np.eye(3)[np.arange(30) % 3]},
    "masks for repeats": {"X1": A, "X2": B, "y": Y, "folds": np.ones((30, 2, 4))},
    "struct": {"set": {"a": A, "b": B, "gnd": Y}},
    "X and Y as views": {"X": A, "Y": B, "labels": Y},
    "labels under any name": {"X1": A.T, "X2": B.T, "grnd": Y},
    "labels at the end of the cell": {"X": [A, B, Y]},
    "a cell of graphs too": {"X": [A, B], "S": [KERNEL, KERNEL], "y": Y},
    "a mask to simulate gaps": {"X1": A, "X2": B, "mask": np.eye(2)[np.arange(30) % 2], "y": Y},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(read, layout):
    got = read(LAYOUTS[layout])
    assert len(got.views) == 2
    for view, expected in zip(got.views.values(), (A, B), strict=True):
        assert_array_equal(view, expected)
    (labels,) = got.annotations.values()
    assert_array_equal(np.subtract(labels, labels[0]), np.arange(30) % 3)


def test_ids_and_text_labels(read):
    ids = [f"s{i}" for i in range(30)]
    got = read({"X": [A.T, B.T], "sample_ids": ids, "label": ["cat", "horse"] * 15})
    assert (got.ids, got.annotations) == (ids, {"label": ["cat", "horse"] * 15})


@pytest.mark.parametrize("marks_present", [True, False])
def test_a_mask_turns_zero_rows_into_missing_samples(read, marks_present):
    present = np.column_stack([np.arange(30) % 5 > 0, np.arange(30) % 7 != 1])
    views = {"V1": A * present[:, :1], "V2": sp.csc_array(B * present[:, 1:])}
    got = read(views | {"ind": 1.0 * (present == marks_present), "label": Y})
    for view, there in zip(got.views.values(), present.T, strict=True):
        assert_array_equal(np.isnan(view[:, 0]), ~there)
    assert [view.missing_samples for view in got.summary.views.values()] == [6, 5]


def test_images_are_flattened_along_the_labels(read):
    images = B.reshape(30, 8, 5)
    assert_array_equal(read({"X": np.moveaxis(images, 0, 2), "y": Y}).values, B)


def triplets(header):
    entries = sp.coo_array(B > 20)
    lines = np.column_stack([entries.row + 1, entries.col + 1, entries.data]).astype(float)
    return np.vstack([[[30, 40, len(lines)]] * header or lines[:0], lines])


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"X1": triplets(True), "truth": Y}, "triplets"),
        ({"X": [triplets(False)] * 2}, "triplets"),
        ({"KH": np.dstack([KERNEL] * 2), "Y": Y}, "kernels"),
        ({"K": np.stack([KERNEL] * 2)}, "kernels"),
        ({"K": [KERNEL, KERNEL], "Y": Y}, "kernels"),
        ({"X": [A, A * 2]}, "--samples-in"),
        ({"first": [A, B], "second": [B, A], "y": Y}, "--select"),
        ({"X_train": A, "X_test": A[:9]}, "training and test"),
        ({"X": [A, B[:20]], "y": Y}, "no number of samples fits"),
    ],
)
def test_refusals(read, variables, message):
    with pytest.raises(InputError, match=message):
        read(variables)


def test_options_settle_what_is_ambiguous(read):
    assert read({"X": [A, A * 2]}, samples_in="columns").shapes == [(5, 30)] * 2
    assert read({"first": [A, B], "second": [B, A], "y": Y}, select="second2").shapes == [(30, 5)]


@pytest.mark.parametrize("save", [save_v5, save_v73])
def test_a_file_that_is_cut_short(tmp_path, save):
    save(path := tmp_path / "data.mat", {"X": [A, B], "y": Y})
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match=r"data\.mat cannot be read: it is damaged"):
        load(tmp_path, path)


def test_items_of_a_cell_that_are_left_out_are_listed(read):
    got = read({"X": [A, B, A, "notes"], "Y": Y}, exclude="X3")
    assert list(got.views) == ["X1", "X2"]
    assert "left out: 'X3', 'X4'" in got.text


def test_labels_are_told_from_views_of_integers(read):
    one_hot = np.eye(3)[np.arange(30) % 3]
    assert list(read({"X1": A, "X2": B, "L": one_hot, "gt": Y}).views) == ["X1", "X2"]
    assert list(read({"X": [A, np.arange(30.0)[:, None] % 2], "gt": Y}).views) == ["X1", "X2"]
    with pytest.raises(InputError, match="Y may be a view"):
        read({"X": A, "Y": B[:, :3].round()})
