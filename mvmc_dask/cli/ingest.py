"""`mvmc ingest`: files to a store. The options are the fields of `IngestOptions`."""

import argparse
import json
from pathlib import PurePath
from typing import Any, Literal, get_args, get_origin

from mvmc_dask.errors import InputError
from mvmc_dask.ingestion import IngestOptions, Source
from mvmc_dask.readers.options import ReadOptions

_GROUPS = {"format": "what to read", "id_column": "columns", "encoding": "text tables"}


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "ingest",
        help="read data files into a store",
        description="Read CSV, Excel, Parquet, MATLAB, AnnData, MuData, NetCDF, HDF5, Zarr, NumPy "
        "and Matrix Market files into a store, joining them by sample id.",
        epilog="An option that takes names or patterns may be repeated.",
    )
    parser.add_argument("store", metavar="STORE", help="the folder or URL to write")
    parser.add_argument(
        "sources",
        metavar="SOURCE",
        nargs="+",
        help="PATH or NAME=PATH: a file, folder, glob or URL",
    )
    parser.add_argument("--dry-run", action="store_true", help="print the summary, write nothing")
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="SOURCE:OPTION=VALUE",
        help="an option for one source, by its name or file name, as in rna:samples-in=columns",
    )
    group: Any = parser
    for name, field in IngestOptions.model_fields.items():
        if title := (_GROUPS | {"annotations": "joining"}).get(name):
            group = parser.add_argument_group(title)
        kinds = (field.annotation, *get_args(field.annotation))
        choices = [get_args(kind) for kind in kinds if get_origin(kind) is Literal]
        details: dict[str, Any] = {"choices": choices[0]} if choices else {"metavar": "VALUE"}
        if bool in kinds:
            details = {
                "action": "store_true" if field.default is False else argparse.BooleanOptionalAction
            }
        elif field.default in ([], {}):
            details["action"] = "append"
        flag = f"--{name.replace('_', '-')}"
        group.add_argument(flag, default=argparse.SUPPRESS, help=field.description, **details)


def run(args: argparse.Namespace) -> int:
    from mvmc_dask.ingestion import ingest

    options = {k: v for k, v in vars(args).items() if k in IngestOptions.model_fields}
    sources, tables = (
        [Source.model_validate(text or " ").model_dump(exclude_unset=True) for text in texts]
        for texts in (args.sources, options.pop("annotations", []))
    )
    for setting in args.set:
        _apply(setting, sources + tables)
    for given in (options, *sources):
        if "split" in given:
            given["split"] = _patterns(given["split"])
    summary = ingest(args.store, sources, dry_run=args.dry_run, annotations=tables, **options)
    print(json.dumps(summary.to_dict(), indent=2) if args.json else summary.to_text())
    return 0


def _apply(setting: str, sources: list[dict[str, Any]]) -> None:
    target, _, value = setting.partition("=")
    called, _, option = target.rpartition(":")
    option = option.replace("-", "_")
    chosen = [
        source
        for source in sources
        for path in [PurePath(source["path"])]
        if called in (source.get("name"), source["path"], path.name, path.name.partition(".")[0])
    ]
    if not chosen or option not in ReadOptions.model_fields:
        fault = f"no option is called {option!r}" if chosen else f"no source is called {called!r}"
        raise InputError(f"--set {setting}: {fault}. Write it as in rna:samples-in=columns")
    for source in chosen:
        if ReadOptions.model_fields[option].default in ([], {}):
            source.setdefault(option, []).append(value)
        else:
            source[option] = value if "=" in setting else True


def _patterns(items: list[str]) -> dict[str, list[str]]:
    views: dict[str, list[str]] = {}
    for item in items:
        view, _, pattern = item.partition("=")
        if not (view and pattern):
            raise InputError(f"--split {item}: write VIEW=PATTERN, as in rna='g_*'")
        views.setdefault(view, []).append(pattern)
    return views
