import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mvmc_dask.errors import InputError
from tests.readers.stored import load, numbers

IDS = [f"P-{i:02}" for i in range(20)]
A = pd.DataFrame(numbers(20, 3), pd.Index(IDS, name="id"), ["age", "dose", "size"])
B = pd.DataFrame(numbers(20, 2, seed=1), A.index, ["left", "right"])


@pytest.fixture
def read(tmp_path):
    def save(name, table):
        if isinstance(table, np.ndarray):
            np.save(path := tmp_path / f"{name}.npy", table)
        else:
            (path := tmp_path / f"{name}.csv").write_text(
                table if isinstance(table, str) else table.to_csv()
            )
        return path

    def read(*tables, annotations=None, **options):
        notes = [] if annotations is None else save("notes", annotations)
        return load(tmp_path, *map(save, "abc", tables, strict=False), annotations=notes, **options)

    return read


@pytest.mark.parametrize("join", [None, "position"])
def test_ids_decide_the_order(read, join):
    got = read(A, B.sample(frac=1, random_state=0), join=join)
    assert got.ids == IDS
    assert_array_equal(got.views["b"], B)


def test_a_shuffled_pandas_index_is_an_id(read):
    got = read(A.reset_index(drop=True), B.reset_index(drop=True)[::-1])
    assert_array_equal(got.views["b"], B)


def test_row_numbers_are_not_ids_to_match(read):
    from_r = B.set_axis(np.arange(1, 21))
    assert_array_equal(read(A.reset_index(drop=True), from_r, B.to_numpy()).views["b"], B)


def test_position_must_be_asked_for(read):
    with pytest.raises(InputError, match="--join position"):
        read(A, B.to_numpy())
    assert read(A, B.to_numpy(), join="position").ids == IDS
    with pytest.raises(InputError, match="no sample ids, and the views list theirs in different"):
        read(A, B[::-1], np.arange(20) % 2)


def test_labels_in_different_orders_stop_a_join_by_position(read):
    labels = np.arange(20) % 3
    with pytest.raises(InputError, match="list 'label' in different orders"):
        read(
            A.assign(label=labels).to_csv(index=False),
            B.assign(label=labels)[::-1].to_csv(index=False),
        )


def test_duplicate_and_absent_ids_are_named(read):
    with pytest.raises(InputError, match="duplicate sample ids in id: 'P-03'"):
        read(A.rename(index={"P-09": "P-03"}))
    with pytest.raises(InputError, match="1 samples have no id, the first being number 10"):
        read(A.rename(index={"P-09": ""}))


def test_partial_matches(read):
    with pytest.raises(InputError, match=r"share 15 .* 2 only in a: 'P-00'.*inner.*outer"):
        read(A[:17], B[2:])
    inner = read(A[:17], B[2:], join="inner")
    assert inner.ids == IDS[2:17]
    assert_array_equal(inner.views["b"], B[2:17])
    outer = read(A[:17].assign(site="x"), B[2:], join="outer")
    assert (outer.ids, outer.annotations["site"]) == (IDS, ["x"] * 17 + [""] * 3)
    assert_array_equal(outer.views["b"], B[2:].reindex(IDS))
    assert [view.missing_samples for view in outer.summary.views.values()] == [3, 2]


def test_leading_zeros_count(read):
    padded, bare = (pd.Index([f"{i:{w}}" for i in range(20)], name="id") for w in ("03", ""))
    with pytest.raises(InputError, match=r"share 0 .* leading zeros"):
        read(A.set_axis(padded), B.set_axis(bare))


def test_case_and_punctuation(read):
    respelled = B.rename(index=lambda name: name.lower().replace("-", "."))[::-1]
    got = read(A, respelled)
    assert_array_equal(got.views["b"], B)
    assert "20 ids match only after a change of case or punctuation" in got.text
    with pytest.raises(InputError, match=r"share 0 .* punctuation"):
        read(A, respelled, exact_ids=True)
    with pytest.raises(InputError, match="merges different ids"):
        read(A, respelled.rename(index={"p.00": "p_01"}))


def test_an_annotation_table_follows_the_views(read):
    table = pd.DataFrame(
        {"a": range(21), "sample": "x", "p/q": "y"}, pd.Index([*IDS, "Z"], name="id")
    )
    got = read(A, annotations=table[:0:-1])
    assert_array_equal(got.annotations["a_2"], [np.nan, *range(1, 20)])
    assert set(got.annotations) == {"a_2", "sample_", "p_q"}
    assert "annotates 19 of the 20 samples, not 'P-00'" in got.text


def test_a_table_of_labels_among_the_sources_is_not_a_view(tmp_path):
    A.to_csv(tmp_path / "a.csv")
    A[[]].assign(sex=[0, 1] * 10).to_csv(tmp_path / "labels.csv")
    B.assign(**dict.fromkeys("uvwxyz", "text")).to_csv(tmp_path / "patients.csv")
    got = load(tmp_path, tmp_path / "*.csv")
    assert list(got.views) == ["a"]
    assert {"sex", "left"} <= set(got.annotations)
    assert list(load(tmp_path, tmp_path / "a.csv", f"p={tmp_path}/patients.csv").views) == [
        "a",
        "p",
    ]


def turned(frame, corner=None):
    return frame.T.rename_axis(corner)


def test_features_in_rows_by_matching_ids(read):
    named = pd.Index([f"{kind}{i}" for kind in ("liver", "heart") for i in range(10)], name="id")
    a, b = A.set_axis(named), B.set_axis(named)
    for first in (a, turned(a)):
        got = read(first, turned(b[::-1]))
        assert (got.ids, got.features["b"]) == (list(named), ["left", "right"])
        assert_array_equal(got.views["b"], B)


def test_features_in_rows_by_their_names(read):
    table = turned(A.set_axis(["TP53", "MYC", "label"], axis=1).assign(label=[0, 1] * 10), "Gene")
    table.insert(0, "Entrez_Gene_Id", [7157, 4609, 1])
    table.insert(1, "Length", [2500, 1800, 7])
    got = read(table)
    assert (got.ids, got.features["a"]) == (IDS, ["TP53", "MYC"])
    assert got.annotations == {"label": [0, 1] * 10}
    assert_array_equal(got.values, A.iloc[:, :2])


def test_features_in_rows_by_lengths(read):
    got = read(A.to_numpy().T, B.to_numpy().T, numbers(20, 50))
    assert got.shapes == [(20, 3), (20, 2), (20, 50)]


@pytest.mark.parametrize(
    "tables",
    [
        [turned(A.set_axis(["TP53", "MYC", "BRCA1"], axis=1))],
        [A.set_axis(list("ABCDEFGHIJKLMNOPQRST")).rename_axis("id"), A],
        [numbers(20, 4), numbers(19, 4)],
        [numbers(20, 4), numbers(4, 20)],
    ],
)
def test_an_ambiguous_layout_names_the_option(read, tables):
    with pytest.raises(InputError, match="--samples-in"):
        read(*tables)


def test_tables_with_one_header_and_different_lengths_are_not_turned(read):
    with pytest.raises(InputError, match=r"has 9 samples .* has 20"):
        read(A.to_csv(index=False), A[:9].to_csv(index=False))


@pytest.mark.parametrize("join", ["inner", "outer"])
def test_row_numbers_from_0_and_from_1_are_never_joined_as_ids(read, join):
    got = read(A.reset_index(drop=True), B.set_axis(np.arange(1, 21)), join=join)
    assert_array_equal(got.views["b"], B)


def test_row_numbers_are_matched_with_real_ids_only_on_request(read, tmp_path):
    ours = A.set_axis(pd.Index(np.arange(1, 21), name="id"))
    numbered = B.reset_index(drop=True)
    with pytest.raises(InputError, match="only numbers its rows"):
        read(ours, annotations=numbered)
    with pytest.raises(InputError, match="id-column=column1"):
        read(ours, numbered, join="inner")
    assert_array_equal(read(ours, numbered, join="position").views["b"], B)
    named = {"path": tmp_path / "b.csv", "id_column": "column1"}
    assert_array_equal(load(tmp_path, tmp_path / "a.csv", named, join="inner").views["b"], B[1:])


@pytest.mark.parametrize("rows", [(3, 12), (0, 19)])
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_empty_rows_cannot_shift_views_without_ids(tmp_path, suffix, rows):
    paths = [tmp_path / f"{name}.{suffix}" for name in "ab"]
    for path, table, row in zip(paths, (A, B), rows, strict=True):
        gappy = table.drop(IDS[row]).reindex(IDS)
        (gappy.to_csv if suffix == "csv" else gappy.to_excel)(path, index=False)
    with pytest.raises(InputError, match="whether they are missing samples"):
        load(tmp_path, *paths)


def test_an_empty_row_as_a_spacer_is_skipped(read):
    spaced = A.reindex([*IDS[:5], "", *IDS[5:]]).to_csv(index=False)
    assert_array_equal(read(spaced, B.to_csv(index=False)).views["a"], A)


def test_ids_that_pandas_wrote_as_floats_match(read):
    ids = pd.Index(np.arange(100, 120), name="id")
    got = read(A.set_axis(ids), B.set_axis(ids.astype(float))[::-1])
    assert_array_equal(got.views["b"], B)


def test_a_sample_named_like_a_label_is_not_dropped_from_a_turned_table(read):
    genes = [f"ENSG{i:011}" for i in range(20)]
    counts = pd.DataFrame(abs(numbers(20, 4)).astype(int), genes, ["Y1", "Y2", "O1", "O2"])
    with pytest.raises(InputError, match="'Y1', 'Y2' may be samples"):
        read(counts)
    assert read(counts, feature_columns="Y*").ids == list(counts)
