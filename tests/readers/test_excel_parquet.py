import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mvmc_dask.errors import InputError
from tests.readers.stored import load, numbers

X = numbers(24, 3)
IDS = [f"{i:03}" for i in range(24)]
FRAME = pd.DataFrame(X, pd.Index(IDS, name="id"), list("abc"))


def test_each_sheet_with_numbers_is_a_view(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["Measured in May"]}).to_excel(
            book, sheet_name="Read me", index=False
        )
        FRAME.to_excel(book, sheet_name="first", startrow=3, startcol=1)
        book.sheets["first"]["A1"] = "Table S1"
        (FRAME[::-1] * 2).to_excel(book, sheet_name="second")
        FRAME[[]].assign(age=np.arange(24) + 0.5).to_excel(book, sheet_name="metadata")
    got = load(tmp_path, path)
    assert (got.ids, list(got.views), list(got.annotations)) == (IDS, ["first", "second"], ["age"])
    assert_array_equal(got.views["second"], 2 * X)
    assert list(load(tmp_path, path, sheet="second").views) == ["second"]
    with pytest.raises(InputError, match="no sheet 'third'"):
        load(tmp_path, path, sheet="third")


def test_excel_numbers_are_never_ambiguous_and_text_is_placed(tmp_path):
    frame = pd.DataFrame({"a": [1.234, 500, 2.125], "b": [1, 2.125, 4]})
    frame.to_excel(path := tmp_path / "t.xlsx", index=False)
    assert_array_equal(load(tmp_path, path).values, frame)
    frame.assign(b=[1, "low", 4]).to_excel(path, index=False)
    with pytest.raises(InputError, match="sheet 'Sheet1', line 3, column 2"):
        load(tmp_path, path)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(IDS, name="id"),
        pd.Index(IDS),
        pd.Index(np.arange(24) ** 2, name="animal"),
        pd.Index(np.arange(24)[::-1] * 3 % 73),
        pd.RangeIndex(100, 124, name="animal"),
    ],
)
def test_a_pandas_index_in_parquet_gives_the_ids(tmp_path, index):
    frame = FRAME.set_axis(index).assign(
        label=np.arange(24) % 2, site=pd.Categorical(list("ab") * 12)
    )
    frame.to_parquet(path := tmp_path / "t.parquet", row_group_size=5)
    got = load(tmp_path, path)
    assert_array_equal(got.values, X)
    assert got.ids == list(map(str, index))
    assert got.annotations == {"label": [0, 1] * 12, "site": list("ab") * 12}


def test_partitioned_folder_with_nulls_and_lists(tmp_path):
    frame = FRAME[[]].assign(vector=list(X), count=pd.array([None, *range(23)], "Int64"))
    frame.assign(year=np.arange(24) // 2).to_parquet(tmp_path / "t", partition_cols=["year"])
    (tmp_path / "t" / "_SUCCESS").touch()
    got = load(tmp_path, tmp_path / "t")
    assert_array_equal(got.values, np.column_stack([X, [np.nan, *range(23)]]))
    assert (got.ids, list(got.annotations)) == (IDS, ["year"])


def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch):
    FRAME.to_excel(tmp_path / "t.xlsx")
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(InputError, match=r'pip install "\.\[excel\]"'):
        load(tmp_path, tmp_path / "t.xlsx")


def test_a_formula_that_was_never_computed_is_not_a_gap(tmp_path):
    FRAME.assign(d="=B2*2").to_excel(path := tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="cell E2: the formula was never computed"):
        load(tmp_path, path)


def test_parquet_keeps_partition_values_and_typed_labels(tmp_path):
    labels = {"site": ["a b", "c/d", None] * 8, "grade": pd.Categorical([1, 2] * 12)}
    table = FRAME.assign(**labels, outcome=[True, False] * 12)
    table.to_parquet(path := tmp_path / "t", partition_cols=["site"])
    got = load(tmp_path, path)
    assert got.features == {"t": list("abc")}
    sites = dict(zip(got.ids, got.annotations["site"], strict=True))
    assert sites == table["site"].fillna("").to_dict()
