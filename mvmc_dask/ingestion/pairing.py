"""When rows pair up in order, and the signs that they do not."""

from itertools import product

import numpy as np

from mvmc_dask.errors import InputError
from mvmc_dask.ingestion.identities import repeated
from mvmc_dask.readers.contents import Part, same_values


def settle_row_numbers(parts: list[Part], in_order: bool) -> bool:
    """Keeps row numbers from being matched with ids, and says whether rows pair up in order."""
    for part in parts:
        # Row numbers that start again, as after pandas.concat or in Dask's files, name nothing.
        if part.has_index and np.strings.isdigit(part.ids).all() and len(repeated(part.ids)):  # type: ignore[arg-type]
            part.ids = None
    with_ids = [part for part in parts if part.ids is not None]
    counting = [part for part in with_ids if part.counts_rows]
    if counting and len(counting) == len(with_ids):
        for part in counting[1:]:  # pandas counts from 0 and R from 1
            part.ids = None
        return True
    for part, other in product(counting, with_ids):
        # A shuffled or filtered index still holds the row numbers of the other file.
        if other.has_index or part.ids is None or other.ids is None:
            continue
        if np.array_equal(part.ids, other.ids):
            continue
        if not in_order:
            raise InputError(
                f"{other.where} has sample ids, and {part.where} only numbers its rows. Give "
                "--join position if the rows are in the same order. If the numbers are the ids, "
                f"name them: --set SOURCE:id-column={part.id_name}"
            )
        part.ids = None
    return in_order


def check_empty_rows(parts: list[Part]) -> None:
    """Without ids, an empty row may be a missing sample, and skipping it shifts the rest."""
    inner = [[row for row in part.empty_rows if row < len(part)] for part in parts]
    fit_as_samples = len({len(part) + len(part.empty_rows) for part in parts}) == 1
    if not fit_as_samples and sum(map(bool, inner)) < 2:
        return
    for part, rows in zip(parts, inner, strict=True):
        if rows and inner.count(rows) < len(inner):
            raise InputError(
                f"{part.where} has {len(rows):,} empty rows, the first after sample {rows[0]:,}, "
                "and no ids to show whether they are missing samples. Write NA in their cells "
                "(na_rep in pandas) if they are, and remove them if not"
            )


def check_order(parts: list[Part]) -> None:
    """A column that two files have in different orders shows that their rows do not pair up."""
    seen: dict[str, Part] = {}
    for part in parts:
        for name, ours in part.annotations.items():
            theirs = seen.setdefault(name, part).annotations[name]
            if not same_values(ours, theirs) and same_values(np.sort(ours), np.sort(theirs)):
                raise InputError(
                    f"{seen[name].where} and {part.where} have no sample ids, and list {name!r} "
                    "in different orders. Name the ids with --id-column, or give --join position "
                    "if the rows do pair up"
                )
