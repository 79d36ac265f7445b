"""Matrix Market files, alone or in a 10x Genomics folder with barcodes and features."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.io

from mvmc_dask.arrays import Array
from mvmc_dask.errors import InputError
from mvmc_dask.readers.contents import Contents, Part, as_text, listed, selected
from mvmc_dask.readers.files import File
from mvmc_dask.readers.matrix import (
    BLOCK_VALUES,
    Matrix,
    Scratch,
    from_array,
    from_entries,
    transposed,
    with_columns,
)
from mvmc_dask.readers.options import ReadOptions


def companions(file: File) -> dict[str, File]:
    """The barcodes and features that lie beside a 10x matrix, under the same prefix."""
    if not file.name.endswith("matrix.mtx"):
        return {}
    prefix, found = file.name.removesuffix("matrix.mtx"), {}
    for role, base in (("ids", "barcodes"), ("features", "genes"), ("features", "features")):
        for suffix in (".tsv", ".tsv.gz"):
            if (other := file.parent / f"{prefix}{base}{suffix}").fs.exists(other.path):
                found[role] = other
    return found


def read(file: File, options: ReadOptions, scratch: Scratch) -> Contents:
    matrix = _matrix(file, scratch)
    beside = {role: _lines(other) for role, other in companions(file).items()}
    if not beside:
        return Contents([Part(file.stem, str(file), matrix, settled=False)])
    counts = tuple(len(beside[role]) if role in beside else None for role in ("features", "ids"))

    def fits(shape: tuple[int, int]) -> bool:
        return all(count in (None, length) for count, length in zip(counts, shape, strict=True))

    if fits(matrix.shape):
        matrix, samples_in = transposed(matrix, scratch), "columns"
    elif fits(matrix.shape[::-1]):
        samples_in = "rows"
    else:
        raise InputError(
            f"{file} is {matrix.shape[0]:,} × {matrix.shape[1]:,}, but the files beside it list "
            f"{counts[0]} features and {counts[1]} barcodes. Check that they belong together"
        )
    name = file.name.removesuffix("matrix.mtx").strip("_-.") or file.parent.name or "matrix"
    part = Part(name, str(file), matrix, reason="the 10x layout", samples_in=samples_in)
    if "ids" in beside:
        part.ids, part.id_name = as_text([cells[0] for cells in beside["ids"]]), "barcodes"
    features = beside.get("features", [])
    if features:
        part.features = as_text([cells[min(1, len(cells) - 1)] for cells in features])
    kinds = as_text([cells[2] if len(cells) > 2 else "" for cells in features])
    return by_feature_type(part, kinds, options)


def by_feature_type(part: Part, kinds: Array, options: ReadOptions) -> Contents:
    """Genes, antibodies and peaks share one 10x matrix, and are different views."""
    found = list(dict.fromkeys(kinds.tolist()))
    if len(found) < 2 or part.matrix is None or part.features is None:
        return Contents([part])
    chosen = selected(found, options.select, "feature type", part.where)
    views = [
        replace(
            part,
            name=re.sub(r"\W+", "_", kind.lower()),
            matrix=with_columns(part.matrix, np.flatnonzero(kinds == kind)),
            features=part.features[kinds == kind],
        )
        for kind in chosen
    ]
    return Contents(views, [f"one view for each feature type: {listed(chosen)}"])


def _lines(file: File) -> list[list[str]]:
    with io.TextIOWrapper(file.open(), "utf-8-sig") as stream:
        return [line.rstrip("\n").split("\t") for line in stream if line.strip()]


def _matrix(file: File, scratch: Scratch) -> Matrix:
    with file.open() as stream:
        banner = stream.readline(1000).decode("utf-8-sig").lower().split()
        if len(banner) != 5 or banner[3] == "complex":
            raise InputError(f"{file} is not a Matrix Market file of real numbers")
        layout, field, symmetry = banner[2:]
        above = 2
        while (line := stream.readline()) and (line.startswith(b"%") or not line.strip()):
            above += 1
    n, width, *declared = map(int, line.split())
    file.check_shape("the matrix", (n, width), *declared)
    if layout != "coordinate" or symmetry != "general":
        with file.open() as stream:
            return from_array(scipy.io.mmread(io.BytesIO(stream.read()), spmatrix=False))
    dtype = np.dtype({"pattern": "int8", "real": "float64", "double": "float64"}.get(field, "int"))

    def entries() -> Iterator[tuple[Array, Array, Array]]:
        count = 0
        with file.open() as stream:
            for frame in pd.read_csv(
                stream, sep=r"\s+", header=None, skiprows=above, chunksize=BLOCK_VALUES // 2
            ):
                if frame.shape[1] != 3 - (field == "pattern") or frame.isna().to_numpy().any():
                    raise ValueError("an entry lacks its row, column or value")
                rows, columns = (frame[i].to_numpy(np.int64) - 1 for i in (0, 1))
                if min(rows.min(), columns.min()) < 0 or rows.max() >= n or columns.max() >= width:
                    raise ValueError(f"an entry lies outside the declared {n:,} × {width:,}")
                values = frame[2].to_numpy() if 2 in frame else np.ones(len(frame), dtype)
                count += len(frame)
                yield (
                    rows.astype(np.int32),
                    columns.astype(np.int32),
                    values.astype(dtype, casting="same_kind"),
                )
        if count != declared[0]:
            raise ValueError(f"it declares {declared[0]:,} entries and holds {count:,}")

    return from_entries(entries, (n, width), dtype, declared[0], scratch)
