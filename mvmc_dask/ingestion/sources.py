"""From the sources that a user names to the parts that their files hold."""

import glob
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import numpy as np

from mvmc_dask import store
from mvmc_dask.errors import InputError
from mvmc_dask.ingestion.options import IngestOptions, Source
from mvmc_dask.ingestion.orientation import orient
from mvmc_dask.readers.contents import TEXT, Contents, Part, as_text, listed
from mvmc_dask.readers.files import File, natural_order
from mvmc_dask.readers.formats import read_file
from mvmc_dask.readers.matrix import Scratch, stacked
from mvmc_dask.readers.matrix_market import companions
from mvmc_dask.readers.names import ANNOTATION_TABLE
from mvmc_dask.readers.options import ReadOptions

# The other shared options describe views, and would misread an annotation table.
_FOR_ANNOTATIONS = {"encoding", "missing", "id_column", "no_ids"}


def files_of(source: Source) -> list[File]:
    shown = store.redact(source.path)
    url = source.path.removeprefix("file://")
    # Links are not resolved: the format and a 10x matrix's companions go by the name as given.
    local = store.is_local(url)
    fs, path = store.filesystem(
        str(Path(url).expanduser().absolute()) if local else url.rstrip("/")
    )
    if fs.exists(path):
        return [File(fs, path, shown)]
    if not glob.has_magic(path):
        raise InputError(f"{shown} does not exist. Check the path")
    if not (paths := sorted(fs.glob(path), key=natural_order)):
        raise InputError(f"No file matches {shown}. Check the pattern")
    files = [File(fs, p, p if local else store.redact(fs.unstrip_protocol(p))) for p in paths]
    beside = {other.path for file in files for other in companions(file).values()}
    return [file for file in files if file.path not in beside]


def read_sources(
    sources: list[Source], shared: IngestOptions, scratch: Scratch
) -> tuple[list[tuple[Part, ReadOptions]], list[str]]:
    """The parts, each with the options that hold for it, and the readers' notes."""
    views, tables = ([(s, files_of(s)) for s in some] for some in (sources, shared.annotations))
    # Without a name, each file of a glob is a source of its own.
    views = [
        (s, some) for s, files in views for some in ([files] if s.name else [[f] for f in files])
    ]
    read = [_read(source, files, shared, scratch, False) for source, files in views]
    describing = [
        i
        for i, (source, files) in enumerate(views)
        if not source.name and _only_describes(files[0], read[i][0])
    ]
    if len(describing) < sum(any(part.matrix for part, _ in parts) for parts, _ in read):
        for i in describing:
            read[i] = _read(*views[i], shared, scratch, True)
            read[i][1].append(
                f"{views[i][1][0].name}: read as annotations; as NAME=PATH it would be a view"
            )
    read += [_read(source, files, shared, scratch, True) for source, files in tables]
    return [pair for parts, _ in read for pair in parts], [n for _, notes in read for n in notes]


def _only_describes(file: File, parts: list[tuple[Part, ReadOptions]]) -> bool:
    """Whether a table is one of labels or metadata, whose numbers must not become a view."""
    (part, options), *more = parts
    if more or part.matrix is None or part.features is None or part.settled or options.split:
        return False
    texts = sum(column.dtype == TEXT for column in part.annotations.values())
    return file.stem in ANNOTATION_TABLE or texts > max(4, len(part.features))


def _read(
    source: Source, files: list[File], shared: IngestOptions, scratch: Scratch, only_notes: bool
) -> tuple[list[tuple[Part, ReadOptions]], list[str]]:
    options = source.over(shared, _FOR_ANNOTATIONS if only_notes else None)
    found = [read_file(file, options, scratch, only_notes) for file in files]
    notes = [f"{f.name}: {n}" for f, one in zip(files, found, strict=True) for n in one.notes]
    for file, one in zip(files, found, strict=True):
        if only_notes:
            one.parts = [_as_annotations(part) for part in one.parts]
            one.parts = [part for part in one.parts if part.annotations]
        if not one.parts:
            lacking = "annotations" if only_notes else "array of real numbers"
            raise InputError(". ".join([f"{file} holds no {lacking}", *one.notes]))
    if source.name and len(files) > 1:
        notes = [*notes[: len(found[0].notes)], f"{source.name}: {len(files)} files, stacked"]
        _match_views(found, files)
        found = [_stack(found, source, options, scratch, notes)]
    parts = [part for one in found for part in one.parts]
    if source.name:
        views = [part for part in parts if part.matrix]
        for part in views:
            part.name = source.name if len(views) == 1 else f"{source.name}_{part.name}"
        if not views and len(parts) == 1 and len(parts[0].annotations) == 1:
            parts[0].annotations = {source.name: next(iter(parts[0].annotations.values()))}
    return [(part, options) for part in parts], notes


def _as_annotations(part: Part) -> Part:
    return replace(part, matrix=None, features=None, settled=True)


def _match_views(found: list[Contents], files: list[File]) -> None:
    """Puts each file's views in the first file's order: by name, as their shapes may be alike."""
    keys = [
        ["" if part.name == file.stem else part.name for part in one.parts if part.matrix]
        for one, file in zip(found, files, strict=True)
    ]
    for one, file, own in zip(found, files, keys, strict=True):
        if len(own) < 2:
            continue
        if sorted(own) != sorted(keys[0]):
            raise InputError(
                f"{file} has the views {listed(own)} and {files[0]} has {listed(keys[0])}, so "
                "they cannot be stacked. Choose the same ones with --select"
            )
        views = dict(zip(own, (part for part in one.parts if part.matrix), strict=True))
        one.parts = [views[key] for key in keys[0]] + [p for p in one.parts if not p.matrix]


def _stack(
    found: list[Contents], source: Source, options: ReadOptions, scratch: Scratch, notes: list[str]
) -> Contents:
    """Files that hold different samples of the same views."""
    for one in found:
        orient([(part, options) for part in one.parts], scratch, notes)

    def outline(one: Contents) -> list:
        return [
            (p.matrix and p.matrix.shape[1], p.ids is None, list(p.annotations)) for p in one.parts
        ]

    first = found[0]
    for one in found[1:]:
        pairs = zip(first.parts, one.parts, strict=False)
        if outline(one) != outline(first) or not all(
            np.array_equal(a.features, b.features)  # type: ignore[arg-type]
            for a, b in pairs
        ):
            raise InputError(
                f"{one.parts[0].where} does not have the same columns, in the same order, as "
                f"{first.parts[0].where}, so they cannot be stacked as {listed([source.name])}. "
                "To make a view of each file, give the pattern without a name"
            )
    parts = []
    for same in zip(*(one.parts for one in found), strict=True):
        part = replace(same[0], where=store.redact(source.path), annotations={})
        starts = accumulate(map(len, same), initial=0)
        part.empty_rows = [
            at + r for at, p in zip(starts, same, strict=False) for r in p.empty_rows
        ]
        if part.matrix:
            part.matrix = stacked([piece.matrix for piece in same])
        if part.ids is not None:
            restarts = all(piece.counts_rows for piece in same)
            part.ids = None if restarts else np.concatenate([piece.ids for piece in same])
        for key in same[0].annotations:
            columns = [piece.annotations[key] for piece in same]
            numeric = all(column.dtype.kind in "iufb" for column in columns)
            part.annotations[key] = np.concatenate(columns if numeric else [*map(as_text, columns)])
        parts.append(part)
    return Contents(parts)
