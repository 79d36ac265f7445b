"""One ingest: read, orient, split, join, and write the store whole or not at all."""

import re
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from mvmc_dask import store as stores
from mvmc_dask.arrays import Array
from mvmc_dask.errors import InputError
from mvmc_dask.ingestion.joining import Joined, join
from mvmc_dask.ingestion.options import IngestOptions, Source, Sources
from mvmc_dask.ingestion.orientation import orient
from mvmc_dask.ingestion.sources import files_of, read_sources
from mvmc_dask.ingestion.summary import Gaps, Summary, ViewSummary
from mvmc_dask.progress import stage
from mvmc_dask.readers.cells import numbers_among
from mvmc_dask.readers.contents import Part, listed, same_values
from mvmc_dask.readers.files import MAX_FEATURES
from mvmc_dask.readers.formats import blaming
from mvmc_dask.readers.matrix import Scratch, with_columns, with_gaps
from mvmc_dask.readers.matrix_market import companions
from mvmc_dask.readers.names import matches
from mvmc_dask.readers.options import ReadOptions

_COLUMN_RUN = 2**17


def ingest(
    store: str | Path,
    sources: Any,
    options: IngestOptions | None = None,
    *,
    dry_run: bool = False,
    **more_options: Any,
) -> Summary:
    """Read `sources` into a store of views at `store`, and say what was read and decided.

    `sources` is a list of "PATH", "NAME=PATH", `Source` or dicts of a Source's fields, or a dict
    from names to paths. `more_options` are fields of `IngestOptions`. A dry run reads everything
    and writes no store.
    """
    sources, options = _validated(sources, options, more_options)
    stores.check_target(store, "views")
    with Scratch(_work_dir(store, options)) as scratch:
        with stage("read the sources"):
            found, notes = read_sources(sources, options, scratch)
            if not any(part.matrix for part, _ in found):
                raise InputError(
                    f"{found[0][0].where} has no numeric features, so there is no view. "
                    + "".join(f"{note}. " for note in notes)
                    + "In a table, check --separator and --decimal, or --encode its text"
                )
            orient(found, scratch, notes)
            for part, own in found:
                if part.matrix and (codes := numbers_among(own.missing)):
                    part.matrix = with_gaps(part.matrix, codes)
            parts = [view for part, own in found for view in _split(part, own, notes)]
            _check_views(parts)
            joined = join(parts, options, scratch)
        first_ids = [] if joined.ids is None else joined.ids[:3].tolist()
        summary = Summary(stores.redact(store), not dry_run, joined.n, first_ids, joined.how)
        summary.notes = list(dict.fromkeys(notes + joined.notes))
        target = nullcontext() if dry_run else stores.publishing(store, "views")
        with stage("check the views" if dry_run else "write the store"), target as url:
            _write(parts, joined, url, summary)
    return summary


def source_paths(sources: Any, options: IngestOptions | None = None) -> list[str]:
    """The files and folders that an ingest would read, to fingerprint."""
    sources, options = _validated(sources, options, {})
    files = [file for source in sources + options.annotations for file in files_of(source)]
    files += [other for file in files for other in companions(file).values()]
    return [file.url.removeprefix("file://") for file in files]


def _validated(
    sources: Any, options: IngestOptions | None, more: dict[str, Any]
) -> tuple[list[Source], IngestOptions]:
    try:
        given = (
            {name: getattr(options, name) for name in options.model_fields_set} if options else {}
        )
        checked = TypeAdapter(Sources).validate_python(sources), IngestOptions(**given | more)
    except ValidationError as error:
        faults = [
            f"{'.'.join(map(str, fault['loc']))}: "
            + ("no such option" if fault["type"] == "extra_forbidden" else fault["msg"])
            for fault in error.errors()
        ]
        raise InputError(
            f"Check the sources and options of the ingest. {'; '.join(faults)}"
        ) from None
    if not checked[0]:
        raise InputError("There is nothing to ingest. Give at least one source")
    return checked


def _work_dir(store: str | Path, options: IngestOptions) -> str | None:
    """By default the store's own disk, since the system's temporary folder may be in memory."""
    if options.work_dir:
        if not stores.is_local(options.work_dir):
            raise InputError("The --work-dir of an ingest must be a local folder")
        Path(options.work_dir).mkdir(parents=True, exist_ok=True)
        return options.work_dir
    if not stores.is_local(url := stores.absolute_url(store)):
        return None
    return str(next(folder for folder in Path(url).parents if folder.is_dir()))


def _split(part: Part, options: ReadOptions, notes: list[str]) -> list[Part]:
    """The views that `split` and `exclude` make of a part, by the names of its features."""
    if part.matrix is None or part.features is None or not (options.split or options.exclude):
        if part.matrix and options.split:
            notes.append(f"{part.name}: not split, as its features have no names")
        return [part]
    features = part.features.tolist()
    wanted = np.array([not matches(name, options.exclude) for name in features])
    groups = {
        view: wanted & [matches(name, patterns) for name in features]
        for view, patterns in options.split.items()
    }
    if empty := [view for view, chosen in groups.items() if not chosen.any()]:
        raise InputError(
            f"{part.where}: no feature matches {listed(options.split[empty[0]])}; it has "
            f"{listed(features)}. Patterns use * and ?; --set gives one source its own --split"
        )
    groups = groups or {part.name: wanted}
    if (unused := ~np.logical_or.reduce(list(groups.values()))).any():
        notes.append(f"{part.name}: features left out: {listed(part.features[unused])}")
    return [
        replace(
            part,
            name=view,
            matrix=with_columns(part.matrix, np.flatnonzero(chosen)),
            features=part.features[chosen],
            annotations={} if number else part.annotations,
        )
        for number, (view, chosen) in enumerate(groups.items())
    ]


def _storable(name: str) -> str:
    """Names from files become the names of folders."""
    name = "".join(c if c.isprintable() and c not in "/\\" else "_" for c in name)
    name = re.sub(r"^(__+|\.)", "_", name).encode()[:180].decode(errors="ignore")
    try:
        stores.check_name(name, "annotation")
    except InputError:
        return f"{name}_"
    return name


def _check_views(parts: list[Part]) -> None:
    seen: dict[str, Part] = {}
    for part in parts:
        if part.matrix is None:
            continue
        part.name = _storable(part.name)
        if (other := seen.setdefault(part.name.casefold(), part)) is not part:
            raise InputError(
                f"{other.where} and {part.where} both give a view named {part.name!r}. "
                "Name the sources, as in first=PATH second=PATH"
            )
        if 0 in part.matrix.shape or part.matrix.shape[1] > MAX_FEATURES:
            raise InputError(
                f"{part.where} has {part.matrix.shape[0]:,} samples and {part.matrix.shape[1]:,} "
                f"features; a view needs a sample, and from 1 to {MAX_FEATURES:,} features"
            )


def _annotations(parts: list[Part], notes: list[str]) -> dict[str, Array]:
    """Each distinct column once, under a name that nothing else in the store has."""
    views = [part.name.casefold() for part in parts if part.matrix]
    taken = {*views, *(f"{name}_feature" for name in views)}
    columns: dict[str, Array] = {}
    for part in parts:
        for given, column in part.annotations.items():
            name = base = _storable(given.removeprefix("label_") or given)
            if name in columns and same_values(columns[name], column):
                continue
            number = 1
            while name.casefold() in taken:
                name = f"{base}_{(number := number + 1)}"
            if name != given.removeprefix("label_"):
                notes.append(f"{part.where}: the annotation {given!r} is stored as {name!r}")
            taken.add(name.casefold())
            columns[name] = column
    return columns


def _write(parts: list[Part], joined: Joined, url: str | None, summary: Summary) -> None:
    """With no `url`, only count."""
    columns = _annotations(parts, summary.notes)
    summary.annotations = list(columns)
    for part in parts:
        if (matrix := part.matrix) is None:
            continue
        ids = None if part.ids is None else repr(part.id_name) if part.id_name else "the header"
        summary.views[part.name] = ViewSummary(
            part.where,
            matrix.shape[1],
            matrix.dtype.name,
            matrix.sparse,
            part.samples_in,
            part.reason,
            ids,
        )
        gaps = Gaps(summary.views[part.name])
        writer = stores.ViewWriter(url, part.name, matrix.dtype) if url else None
        for block in _blamed(part):
            gaps.count(block)
            if writer:
                writer.append(block)
        gaps.close()
        if writer:
            writer.close(part.features)
    if url:
        for name, values in (
            columns | ({} if joined.ids is None else {"sample": joined.ids})
        ).items():
            column = stores.ColumnWriter(url, name)
            for start in range(0, len(values), _COLUMN_RUN):
                column.append(values[start : start + _COLUMN_RUN])
            column.close()


def _blamed(part: Part) -> Any:
    """Most formats are read only now, and a fault in reading is the source's, not the store's."""
    assert part.matrix is not None
    with blaming(part.where):
        yield from part.matrix.blocks()
