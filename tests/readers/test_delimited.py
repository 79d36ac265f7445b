import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mvmc_dask.errors import InputError
from mvmc_dask.readers import delimited, header
from tests.readers.stored import load, numbers

X = numbers(30, 4)
IDS = [f"{i:03}" for i in range(30)]
FRAME = pd.DataFrame(X, pd.Index(IDS, name="id"), ["height", "weight", "age", "dose"])
CLEAN = FRAME.to_csv()
LABELS = np.arange(30) % 3


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """So that most rows lie past the head, and in several blocks."""
    monkeypatch.setattr(delimited, "_BLOCK_CELLS", 1)
    monkeypatch.setattr(delimited, "_BLOCK_ROWS", 7)
    monkeypatch.setattr(header, "HEAD_ROWS", 22)


def read(folder, text, name="t.csv", **options):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load(folder, folder / name, **options)


def with_line(number, change, text=CLEAN):
    lines = text.splitlines()
    lines[number - 1] = change(lines[number - 1])
    return "\n".join(lines) + "\n"


SAVED_AS = {
    "clean": CLEAN,
    "tabs": FRAME.to_csv(sep="\t"),
    "bars": FRAME.to_csv(sep="|"),
    "decimal commas": FRAME.to_csv(sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(decimal=","),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": "Study 12, exported in May\n\n" + CLEAN,
    "padded title": "Study 12,,,,\nrun,7,,,\n,,,,\n" + CLEAN,
    "title with a short header's width": "Study 12, north, May, final\n" + CLEAN,
    "comments": "# made by a tool, v2\n# a,b,c,d,e\n" + CLEAN + "# end\n",
    "header as a comment": "# source\n#" + CLEAN,
    "GCT preamble": "#1.2\n30\t4\n" + FRAME.to_csv(sep="\t"),
    "Excel's hint": "sep=;\n" + FRAME.to_csv(sep=";"),
    "empty rows": with_line(26, lambda line: f"\n,,,,\n{line}") + ",,,,\n\n",
    "trailing columns": CLEAN.replace("\n", ",,\n"),
    "trailing mark under the header": CLEAN.replace("\n", ",\n").replace("dose,", "dose"),
    "leading empty column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "spaces after commas": CLEAN.replace(",", ", "),
    "all quoted": FRAME.to_csv(quoting=1),
    "R's short header": FRAME.to_csv(sep=" ", index_label=False, quoting=2),
    "aligned": FRAME.reset_index().to_string(index=False),
    "units": with_line(1, lambda line: f"{line}\n,cm,kg,years,mg"),
    "totals": CLEAN + "Total,1,2,3,4\n",
    "footnote": CLEAN + "Source: our lab,,,,\n",
    "everything": "\ufeffStudy;;;;;\r\n\r\n"
    + FRAME.to_csv(sep=";", decimal=",", lineterminator="\n").replace("\n", ";\r\n")
    + ";;;;;\r\n",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_reads_like_the_clean_file(tmp_path, form):
    got = read(tmp_path, SAVED_AS[form])
    assert_allclose(got.values, X, rtol=1e-14)
    assert (got.ids, got.features["t"], got.annotations) == (IDS, list(FRAME), {})


def test_gzip_and_other_encodings(tmp_path):
    assert_array_equal(read(tmp_path, gzip.compress(CLEAN.encode()), "t.csv.gz").views["t"], X)
    for encoding in ("cp1252", "utf-16"):
        saved = CLEAN.replace("height", "Größe").encode(encoding)
        with pytest.raises(InputError, match="--encoding"):
            read(tmp_path, saved)
        assert read(tmp_path, saved, encoding=encoding).features["t"][0] == "Größe"


def test_gaps_in_any_spelling_are_kept_and_counted(tmp_path):
    cells = FRAME.astype(object).rename(index={"005": "NA"})
    for row, gap in enumerate(["", "NA", "n/a", "NULL", "?", "#DIV/0!", "-999"]):
        cells.iloc[4 * row, 3 - row % 4] = gap
    got = read(tmp_path, cells.to_csv(), missing=-999)
    assert np.flatnonzero(np.isnan(got.values).any(axis=1)).tolist() == list(range(0, 28, 4))
    assert got.summary.views["t"].missing_values == 7
    assert got.ids[5] == "NA"


@pytest.mark.parametrize("line", [2, 9, 10, 27, 31])
@pytest.mark.parametrize(
    ("change", "column"),
    [
        (lambda line: line.rpartition(",")[0], 5),
        (lambda line: line + ",1.5", 6),
        (lambda line: line.rpartition(",")[0] + ",high", 5),
    ],
)
def test_a_bad_row_is_placed(tmp_path, line, change, column):
    with pytest.raises(InputError, match=rf"t\.csv, line {line}, column {column}\b"):
        read(tmp_path, with_line(line, change))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("id,a,b\n", "no rows"),
        ("a,b\n1,5,2,5\n3,5,4,5\n2,5,1,5\n", "header has 2 names"),
        ("id;a\nx;1,234\ny;2,500\n", "--decimal"),
        ("id\ta\nx\t1.234\ny\t500\n", "--decimal"),
        ("id,a,b\nx,12%,1\ny,15%,2\n", "line 2, column 2"),
        ('a,note\n1.5,x\n2.5,"y\n3.5,z\n', "line 3: a quoted cell"),
        ("row,col,value\n1,1,5\n1,2,7\n2,1,3\n", "triplets"),
        ("sample_id,gene,x\na,g1,1.5\na,g2,2.5\nb,g1,3.5\nb,g2,1.0\n", "pivot"),
        ("<!DOCTYPE html>\n<html>", "web page"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
)
def test_refusals(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_thousands_marks_and_cells_over_several_lines(tmp_path):
    got = read(tmp_path, 'a;b;note\n1.234,5;2;"x\ny"\n7,25;1.000;"p;q"\n')
    assert got.values.tolist() == [[1234.5, 2], [7.25, 1000]]
    notes = [f'line\n"{i}", more' for i in range(30)]
    assert read(tmp_path, FRAME.assign(note=notes).to_csv()).annotations["note"] == notes


@pytest.mark.parametrize("name", ["id", "sample_id", "SampleID", "Patient.ID", "mouse_id", "ID"])
@pytest.mark.parametrize("place", [0, 4])
def test_numeric_ids_are_not_features(tmp_path, name, place):
    frame, ids = FRAME.reset_index(drop=True), np.arange(30)[::-1] * 17 + 3
    frame.insert(place, name, ids)
    got = read(tmp_path, frame.to_csv(index=False))
    assert (got.values.shape, got.ids) == ((30, 4), list(map(str, ids)))


@pytest.mark.parametrize("name", ["label", "Class", "target", "y", "cluster", "true_label"])
def test_numeric_labels_are_not_features(tmp_path, name):
    text = FRAME.assign(**{name: LABELS}).to_csv()
    got = read(tmp_path, text)
    assert (got.values.shape, got.annotations) == ((30, 4), {name: LABELS.tolist()})
    assert read(tmp_path, text, feature_columns=name).values.shape == (30, 5)


def test_columns_that_only_resemble_labels_stay_features(tmp_path):
    counts = np.random.default_rng(0).integers(0, 500, (30, 8))
    for columns in ([f"y{j}" for j in range(8)], ["x", "y", "cases", "users", *"abcd"]):
        assert_array_equal(
            read(tmp_path, pd.DataFrame(counts, None, columns).to_csv(index=False)).values, counts
        )


def test_a_doubtful_column_is_asked_about_or_pointed_out(tmp_path):
    frame = FRAME.set_axis(pd.Index(np.arange(30) ** 2 + 100, name="animal"))
    with pytest.raises(InputError, match="--id-column animal or --feature-columns animal"):
        read(tmp_path, frame.to_csv())
    assert (
        "features with few values: 'quality'"
        in read(tmp_path, FRAME.assign(quality=LABELS).to_csv()).text
    )


@pytest.mark.parametrize(
    "save",
    [
        lambda: pd.DataFrame(X).to_csv(),
        lambda: pd.DataFrame(X).to_csv(index=False),
        lambda: pd.DataFrame(X).to_csv(header=False),
        lambda: pd.DataFrame(X).to_csv(index=False, header=False),
        lambda: pd.DataFrame(X).to_csv(index=False, header=False, sep=" ", float_format="%.18e"),
        lambda: pd.DataFrame(X).rename_axis("Unnamed: 0").reset_index().to_csv(),
        lambda: pd.DataFrame(X, np.arange(30) % 25).to_csv(),
        lambda: pd.DataFrame(X, np.arange(1, 31), list("abcd")).to_csv(index_label=False),
        lambda: pd.DataFrame(X, FRAME.index, [1990, 1991, 1992, 1993]).to_csv(index_label="land"),
        lambda: pd.DataFrame(X).assign(label=LABELS).to_csv(index=False),
        lambda: pd.DataFrame(X).assign(label=LABELS).to_csv(index=False, header=False),
        lambda: pd.DataFrame(X).assign(kind=list("abc") * 10).to_csv(index=False, header=False),
        lambda: FRAME.rename(index="#{}".format).to_csv(header=False),
    ],
)
def test_headers_and_indexes_of_numbers(tmp_path, save):
    assert_array_equal(read(tmp_path, save()).values, X)


def test_text_columns_split_and_encode(tmp_path):
    frame = FRAME.set_axis(["g_a", "g_b", "p_a", "other"], axis=1).assign(site=list("nse") * 10)
    assert read(tmp_path, frame.to_csv()).annotations == {"site": list("nse") * 10}
    got = read(
        tmp_path, frame.to_csv(), split={"rna": "g_*", "rest": ["p_*", "site=*"]}, encode="site"
    )
    assert got.features == {"rna": ["g_a", "g_b"], "rest": ["p_a", "site=e", "site=n", "site=s"]}
    assert_array_equal(got.views["rna"], X[:, :2])
    assert_array_equal(got.views["rest"][:3, 1:], [[0, 1, 0], [0, 0, 1], [1, 0, 0]])
    assert "left out: 'other'" in got.text


@pytest.mark.parametrize("beside", ["an index", "text"])
def test_possible_ids_are_asked_about_in_the_first_numeric_column(tmp_path, beside):
    table = FRAME.reset_index(drop=True)
    table.insert(0, "animal", np.arange(30) * 7 + 100)
    if beside == "text":
        table.insert(0, "sex", ["m", "f"] * 15)
    with pytest.raises(InputError, match="--id-column animal"):
        read(tmp_path, table.to_csv(index=beside == "an index"))


def test_numbers_with_leading_zeros_are_ids_in_any_column(tmp_path):
    got = read(tmp_path, FRAME.assign(mouse=IDS).to_csv(index=False))
    assert (got.ids, got.shapes) == (IDS, [(30, 4)])


def test_column_names_of_two_levels_add_no_sample(tmp_path):
    table = FRAME.set_axis(pd.MultiIndex.from_product([["rna", "protein"], ["a", "b"]]), axis=1)
    got = read(tmp_path, table.to_csv())
    assert got.ids == IDS
    assert_array_equal(got.values, X)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_line(2, lambda _: "000,failed,failed,failed,failed"), "line 2, column 2"),
        (with_line(1, lambda line: line.removesuffix(",dose")), "the header has 4 names"),
        (pd.DataFrame(abs(X[:, :3]).astype(int)).to_csv(index=False), "--header or --no-header"),
    ],
    ids=["a first sample of text", "a lost column name", "0,1,2 above integers"],
)
def test_the_top_of_a_table_loses_and_gains_nothing(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_a_mistyped_exclusion_is_pointed_out(tmp_path):
    assert "no column matches --exclude dosis" in read(tmp_path, CLEAN, exclude="dosis").text


def test_amid_many_counts_only_an_outer_column_is_pointed_out(tmp_path):
    counts = pd.DataFrame(abs(numbers(30, 210)).astype(int), FRAME.index).add_prefix("g")
    text = read(tmp_path, counts.assign(g100=LABELS, grade=LABELS).to_csv()).text
    assert "few values: 'grade';" in text
