"""Brings the rows of all views and annotations into one order of samples."""

from dataclasses import dataclass, field

import numpy as np

from mvmc_dask.arrays import Array
from mvmc_dask.errors import InputError
from mvmc_dask.ingestion.identities import loose, positions, repeated, respelled
from mvmc_dask.ingestion.options import IngestOptions
from mvmc_dask.ingestion.pairing import check_empty_rows, check_order, settle_row_numbers
from mvmc_dask.readers.contents import TEXT, Part, listed
from mvmc_dask.readers.matrix import Scratch, taken


@dataclass
class Joined:
    n: int
    ids: Array | None
    how: str
    notes: list[str] = field(default_factory=list)


def join(parts: list[Part], options: IngestOptions, scratch: Scratch) -> Joined:
    """Rearranges `parts` in place. The first view sets the order and the spelling of the ids."""
    in_order = settle_row_numbers(parts, options.join == "position")
    views = [part for part in parts if part.matrix]
    named = [part for part in views if part.ids is not None]
    if named and len(named) < len(views) and not in_order:
        nameless = [part.where for part in views if part.ids is None]
        raise InputError(
            f"{named[0].where} has sample ids and {nameless[0]} has none. Name its ids with "
            "--id-column, or give --join position if the rows are in the same order"
        )
    # The views of one file share their ids, which need checking once.
    for part in {id(part.ids): part for part in parts[::-1] if part.ids is not None}.values():
        _check_ids(part)

    joined = Joined(len((named or views)[0]), named[0].ids if named else None, "by position")
    orders = _join_views(named, joined, options, in_order) if named else {}
    if named and not in_order:
        joined.how = f"by id ({options.join})" if options.join else "by id"
    check_empty_rows([part for part in parts if part.ids is None])
    moved = any(not np.array_equal(rows, np.arange(len(named[0]))) for rows in orders.values())
    for part in parts:
        rows = orders.get(id(part))
        if rows is None and not part.matrix and part.ids is not None:
            rows = _attach(part, joined, options, in_order)
        elif rows is None and not part.matrix and joined.ids is not None and not in_order:
            if moved:
                raise InputError(
                    f"{part.where} has no sample ids, and the views list theirs in different "
                    "orders. Add ids, or give --join position to follow the first view"
                )
            joined.notes.append(f"{part.where} has no ids, and is attached by position")
        if rows is None and len(part) != joined.n:
            raise InputError(
                f"{part.where} has {len(part):,} samples and {(named or views)[0].where} has "
                f"{joined.n:,}. Rows that are paired in order must be equally many: check "
                "--samples-in and --header, or join by ids with --id-column"
            )
        if rows is not None and not np.array_equal(rows, np.arange(len(part))):
            part.annotations = {k: _gathered(v, rows) for k, v in part.annotations.items()}
            part.matrix = taken(part.matrix, rows, scratch) if part.matrix else None
    if (in_order or not named) and not options.join:
        check_order(parts)
    return joined


def _check_ids(part: Part) -> None:
    assert part.ids is not None
    if len(blank := np.flatnonzero(part.ids == "")):
        raise InputError(
            f"{part.where}: {len(blank):,} samples have no id, the first being number "
            f"{blank[0] + 1:,}. Fill them in, or choose with --id-column or --no-ids"
        )
    if len(twice := repeated(part.ids)):
        raise InputError(
            f"{part.where}: duplicate sample ids in {part.id_name or 'the header'}: "
            f"{listed(twice)}. Each sample needs one row, so pivot a long table first. If these "
            "are not sample ids, give --id-column, --no-ids or --samples-in"
        )


def _match(wanted: Array, part: Part, joined: Joined, options: IngestOptions) -> Array:
    """The part's row for each of `wanted`, across case and punctuation if that is unambiguous."""
    assert part.ids is not None
    rows = positions(wanted, part.ids)
    if (rows >= 0).sum() == min(len(wanted), len(part.ids)):
        return rows
    ours, theirs = respelled(wanted, loose), respelled(part.ids, loose)
    looser = positions(ours, theirs)
    if not len(gained := np.flatnonzero((looser >= 0) & (rows < 0))):
        return rows
    finding = (
        f"{part.where}: {len(gained):,} ids match only after a change of case or punctuation, "
        f"such as {part.ids[looser[gained[0]]]!r} and {wanted[gained[0]]!r}"
    )
    if options.exact_ids:
        joined.notes.append(f"{finding}; they count as different samples")
        return rows
    if len(repeated(ours)) or len(repeated(theirs)):
        raise InputError(
            f"{finding}, but that change also merges different ids. Spell them alike, or give "
            "--exact-ids"
        )
    joined.notes.append(f"{finding}; {(looser >= 0).sum():,} match in all")
    return looser


def _join_views(
    views: list[Part], joined: Joined, options: IngestOptions, in_order: bool
) -> dict[int, Array]:
    first, ids = views[0], joined.ids
    assert ids is not None
    orders = {}
    for view in views:
        assert view.ids is not None
        rows = _match(ids, view, joined, options)
        extra = np.ones(len(view), bool)
        extra[rows[rows >= 0]] = False
        if extra.any() or (rows < 0).any():
            if in_order:
                joined.notes.append(f"{view.where} is paired in order, although its ids differ")
                continue
            if not options.join or extra.all():
                raise _mismatch(first, view, ids[rows < 0], view.ids[extra], joined)
            if options.join == "outer":
                ids = np.concatenate([ids, view.ids[extra]])
                rows = np.concatenate([rows, np.flatnonzero(extra)])
        orders[id(view)] = rows
    orders = {k: np.pad(r, (0, len(ids) - len(r)), constant_values=-1) for k, r in orders.items()}
    if options.join == "inner":
        kept = np.logical_and.reduce([rows >= 0 for rows in orders.values()])
        if not kept.any():
            raise InputError("No sample is in every view. Give --join outer, or fewer views")
        ids, orders = ids[kept], {key: rows[kept] for key, rows in orders.items()}
        joined.notes += [
            f"{view.name}: {len(view) - len(ids):,} of {len(view):,} samples are not in every "
            "view, and are left out"
            for view in views
            if len(view) > len(ids)
        ]
    joined.n, joined.ids = len(ids), ids
    return orders


def _mismatch(first: Part, other: Part, ours: Array, theirs: Array, joined: Joined) -> InputError:
    common = len(other) - len(theirs)
    only = [
        f"{len(ids):,} only in {part.name or part.where}: {listed(ids, 3)}"
        for part, ids in ((first, ours), (other, theirs))
        if len(ids)
    ]
    remedy = (
        "Give --join inner to keep the shared samples, or --join outer to keep all; a table that "
        "only describes the samples goes under --annotations"
        if common
        else "Check --id-column and --samples-in, or give --join position if the rows are in the "
        "same order; files with different samples of one view are stacked by NAME='GLOB'"
    )
    bare = [{name.lstrip("0") for name in ids[:1000].tolist()} for ids in (ours, theirs)]
    hints = [note for note in joined.notes if "punctuation" in note]
    hints += ["Some differ only in leading zeros, and ids are text"] * bool(bare[0] & bare[1])
    sentences = [f"{first.where} and {other.where} share {common:,} sample ids", "; ".join(only)]
    return InputError(". ".join([*sentences, *hints, remedy]))


def _attach(part: Part, joined: Joined, options: IngestOptions, in_order: bool) -> Array | None:
    """Annotations follow the views: further rows are dropped, and absent ones are gaps."""
    assert part.ids is not None
    if joined.ids is None:
        if not in_order:
            raise InputError(
                f"{part.where} has sample ids and the views have none. Give --join position if "
                "the rows are in the same order"
            )
        joined.ids = part.ids
        return None
    rows = _match(joined.ids, part, joined, options)
    found = int((rows >= 0).sum())
    if in_order and found < joined.n == len(part):
        return None
    if not found:
        raise InputError(
            f"{part.where} shares no sample id with the views: it has {listed(part.ids, 3)}, and "
            f"they have {listed(joined.ids, 3)}. Check --id-column, or give --join position"
        )
    if not part.fragment and (found < joined.n or found < len(part)):
        joined.notes.append(
            f"{part.where} annotates {found:,} of the {joined.n:,} samples"
            + (f", not {listed(joined.ids[rows < 0], 3)}" if found < joined.n else "")
            + f"; {len(part) - found:,} of its rows match no sample" * (found < len(part))
        )
    return rows


def _gathered(column: Array, rows: Array) -> Array:
    gathered = column[rows]
    if (rows < 0).any():
        gathered = gathered if column.dtype == TEXT else gathered.astype(np.float64)
        gathered[rows < 0] = "" if column.dtype == TEXT else np.nan
    return gathered
