"""The vectors beside a file's named arrays: ids, feature names and annotations.

One vector of ids usually serves the whole file. Where `rna/ids` and `protein/ids`, or `rna_ids`
and `protein_ids`, stand beside their views, each view has its own, and the orders may differ.
"""

import re

from mvmc_dask.arrays import Array
from mvmc_dask.errors import InputError
from mvmc_dask.readers import names
from mvmc_dask.readers.contents import Part, as_text
from mvmc_dask.readers.files import File
from mvmc_dask.readers.layouts import label_annotations
from mvmc_dask.readers.options import ReadOptions

ID_VARIABLE = names.Kind(r"ids?|(sample|cell|obs|row)_?(ids?|names?)|samples?|barcodes?")


def describe(
    views: dict[str, Part],
    labels: dict[str, list[Array]],
    vectors: dict[str, Array],
    n: int,
    file: File,
    options: ReadOptions,
) -> tuple[list[Part], set[str]]:
    """Gives the views their ids and feature names. Returns the annotations and the names used."""
    every = {name: [vector] for name, vector in vectors.items()} | labels
    fitting = {name: columns for name, columns in every.items() if len(columns[0]) == n}
    for name in labels:
        if n and name not in fitting and (name.startswith("label_") or len(labels) == 1):
            raise InputError(
                f"{file}: {name} has {len(labels[name][0]):,} values for {n:,} samples. "
                "Correct it, leave it out with --exclude, or check --samples-in"
            )
    used = set(fitting)
    for part in views.values():
        wanted = names.Kind(rf"((view_)?{re.escape(part.name.lower())}_)?(feature|gene|var)_?names")
        for name, vector in vectors.items():
            if name in wanted and part.matrix and len(vector) == part.matrix.shape[1]:
                part.features = as_text(vector)
                used.add(name)
                fitting.pop(name, None)
    owners = _id_vectors(list(fitting), list(views), file, options)
    ids = {prefix: (name, as_text(fitting.pop(name)[0])) for prefix, name in owners.items()}
    described = {
        name: Part("", str(file), annotations=label_annotations(name, columns))
        for name, columns in fitting.items()
    }
    for name, part in (views | described).items():
        prefixes = [prefix for prefix in ids if _is_under(name, prefix)]
        if prefixes and len(part) == n:
            part.id_name, part.ids = ids[max(prefixes, key=len)]
    return list(described.values()), used


def _id_vectors(
    vectors: list[str], views: list[str], file: File, options: ReadOptions
) -> dict[str, str]:
    """The name of the ids for each prefix of names. The empty prefix is the whole file."""
    if options.id_column:
        if options.id_column not in vectors:
            raise InputError(
                f"{file} has no vector {options.id_column!r} with an id for each sample"
            )
        return {"": options.id_column}
    found: dict[str, str] = {}
    for name in () if options.no_ids else vectors:
        for cut in [0, *(mark.end() for mark in re.finditer("[/_]", name))]:
            prefix = name[: max(cut - 1, 0)]
            owned = any(_is_under(view, prefix) for view in views)
            if name[cut:] in ID_VARIABLE and (owned or not cut or name[cut - 1] == "/"):
                found.setdefault(prefix, name)
                break
    return {"": found.popitem()[1]} if len(found) == 1 else found


def _is_under(name: str, prefix: str) -> bool:
    return not prefix or bool(re.match(f"(view_|label_)?{re.escape(prefix)}([/_]|$)", name))
