"""A Parquet file or a folder of them, with `key=value` folders as columns."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import numpy as np

from mvmc_dask.errors import InputError
from mvmc_dask.readers.columns import Column, assign_roles
from mvmc_dask.readers.contents import Contents, as_text
from mvmc_dask.readers.files import File, require
from mvmc_dask.readers.header import HEAD_CELLS, HEAD_ROWS
from mvmc_dask.readers.matrix import Scratch, rows_in_block
from mvmc_dask.readers.names import PLAIN_ID, SAMPLE_ID, UNNAMED, matches
from mvmc_dask.readers.options import ReadOptions
from mvmc_dask.readers.tables import Batch, collect


def read(file: File, options: ReadOptions, scratch: Scratch, only_notes: bool = False) -> Contents:
    arrow = require("pyarrow", "parquet", file)
    rows = _record_batches(file, arrow, HEAD_ROWS)
    if (head := next(rows, None)) is None:
        raise InputError(f"{file} has no rows of data")
    rows.close()
    head = head.slice(0, max(12, HEAD_CELLS // head.num_columns))
    kinds = arrow.types
    numeric = (kinds.is_integer, kinds.is_floating, kinds.is_boolean, kinds.is_decimal)
    lists = (kinds.is_list, kinds.is_large_list, kinds.is_fixed_size_list)
    described = (head.schema.pandas_metadata or {}).get("columns", [])
    categories = {c.get("field_name") for c in described if c["pandas_type"] == "categorical"}
    columns, vectors, notes = [], {}, []
    for field, values in zip(head.schema, head.columns, strict=True):
        if not kinds.is_nested(field.type):
            shown = values.cast(arrow.int8()) if kinds.is_boolean(field.type) else values
            cells = as_text(shown.to_numpy(zero_copy_only=False)).tolist()
            measured = any(kind(field.type) for kind in numeric) and field.name not in categories
            columns.append(Column(field.name, cells, measured))
        elif (
            any(kind(field.type) for kind in lists)
            and any(kind(field.type.value_type) for kind in numeric)
            and not (only_notes or matches(field.name, options.exclude))
        ):
            # An embedding in each cell is a run of features, which --split can name as "name_*".
            vectors[field.name] = len(values.drop_null()[0])
            columns += [Column(f"{field.name}_{i}", ["0.5"]) for i in range(vectors[field.name])]
        else:
            notes.append(f"the nested column {field.name!r} is left out")
    index = [name for name in _index_of(head.schema) if name not in UNNAMED]
    if len(index) == 1 and not (options.id_column or options.no_ids):
        options = options.model_copy(update={"id_column": index[0]})
    elif len(index) > 1:
        options = options.model_copy(
            update={
                "annotation_columns": options.annotation_columns
                + [name for name in index if name not in SAMPLE_ID and name not in PLAIN_ID]
            }
        )
    roles = assign_roles(columns, True, options, str(file), only_notes)
    roles.notes += notes
    features = [roles.names[j] for j in roles.features]

    def batches() -> Iterator[Batch]:
        for batch in _record_batches(file, arrow, rows_in_block((0, 2 * len(columns)))):
            if set(batch.schema.names) != set(head.schema.names):
                odd = sorted(set(batch.schema.names) ^ set(head.schema.names))[0]
                raise InputError(f"{file}: only some of its files have the column {odd!r}")
            found = dict(zip(batch.schema.names, batch.columns, strict=True))
            block = np.empty((batch.num_rows, len(features)), order="F")
            flat: dict[str, Any] = {}
            for name, length in vectors.items():
                if set(found[name].value_lengths().to_pylist()) != {length}:
                    raise InputError(
                        f"{file}: the lists in column {name!r} are not all {length} long. "
                        "Pad them, or leave the column out with --exclude"
                    )
                values = _floats(found[name].flatten(), arrow).reshape(-1, length)
                flat |= {f"{name}_{i}": values[:, i] for i in range(length)}
            for j, name in enumerate(features):
                block[:, j] = flat[name] if name in flat else _floats(found[name], arrow)
            yield block, [_kept(found[roles.names[j]], j == roles.id, arrow) for j in roles.texts]

    return collect(file.stem, str(file), roles, batches(), options, scratch)


def _index_of(schema: Any) -> list[str]:
    """The columns that were a pandas index."""
    entries = (schema.pandas_metadata or {}).get("index_columns", [])
    return [
        name for e in entries if (name := e["name"] if isinstance(e, dict) else e) in schema.names
    ]


def _floats(values: Any, arrow: Any) -> Any:
    return values.cast(arrow.float64(), safe=False).to_numpy(zero_copy_only=False)


def _kept(values: Any, is_id: bool, arrow: Any) -> Any:
    if arrow.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    array = values.to_numpy(zero_copy_only=False)
    return array if array.dtype.kind in "iuf" and not is_id else as_text(array)


def _record_batches(file: File, arrow: Any, step: int) -> Any:
    """In the order of the files' numbers, so that part.10 follows part.9."""
    parquet = require("pyarrow.parquet", "parquet", file)
    for member in file.members():
        folders = member.path[len(file.path) :].split("/")
        if any(folder.startswith(("_", ".")) for folder in folders):
            continue
        keys = dict(folder.split("=", 1) for folder in folders[:-1] if "=" in folder)
        with member.open() as stream:
            reader = parquet.ParquetFile(stream, buffer_size=2**16, pre_buffer=False)
            index = (reader.schema_arrow.pandas_metadata or {}).get("index_columns", [])
            done = 0
            for batch in reader.iter_batches(step, use_threads=False):
                for entry in index:  # pandas keeps an index of consecutive ids out of the columns
                    if isinstance(entry, str):
                        continue
                    ids = range(entry["start"], entry["stop"], entry["step"])
                    if len(ids) == reader.metadata.num_rows and (
                        entry["name"] or ids != range(len(ids))
                    ):
                        name = str(entry["name"] or "__index_level_0__")
                        batch = batch.add_column(
                            0, name, arrow.array(ids[done : done + batch.num_rows])
                        )
                for key, value in keys.items():
                    if key not in batch.schema.names:
                        text = "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
                        batch = batch.append_column(key, arrow.repeat(text, batch.num_rows))
                done += batch.num_rows
                yield batch
