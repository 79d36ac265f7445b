"""`mvmc info`: what a store or a result holds."""

import argparse
from collections.abc import Iterator
from typing import Any

from mvmc_dask.cli import options


def add_parser(subparsers: options.Subparsers) -> None:
    parser = subparsers.add_parser("info", help="describe a store or a result")
    parser.add_argument("path", metavar="STORE_OR_RESULT")
    parser.add_argument("--json", action="store_true", help="print all of it as JSON")


def run(args: argparse.Namespace) -> int:
    from mvmc_dask.store import describe_store, stored_kind

    is_result = stored_kind(args.path) == "result"
    facts = _describe_result(args.path) if is_result else describe_store(args.path)
    if args.json:
        options.print_json(facts)
    else:
        print("\n".join(_result_lines(facts) if is_result else _store_lines(facts)))
    return 0


def _describe_result(path: str) -> dict[str, Any]:
    from mvmc_dask.jobs.previous import features_of
    from mvmc_dask.result import open_result
    from mvmc_dask.store import annotations, list_versions

    result = open_result(path)
    current, *kept = list_versions(path)
    return {
        "kind": "result",
        "version": current.id,
        "written": current.written.isoformat(timespec="seconds"),
        "kept_versions": [version.id for version in kept],
        "source": result.source,
        "n_samples": result.dataset.sizes["sample"],
        "n_clusters": result.n_clusters,
        "views": {
            name: {"n_features": len(features), "shares": result.view_shares[name].tolist()}
            for name, features in features_of(result).items()
        },
        "annotations": list(annotations(result.dataset)),
        "settings": result.settings,
        "objective": result.objective.tolist(),
        "notes": result.notes,
        "evaluation": result.attrs.get("evaluation"),
        "manifest": result.attrs.get("manifest"),
    }


def _store_lines(facts: dict[str, Any]) -> Iterator[str]:
    from dask.utils import format_bytes

    ids = "with ids" if facts["sample_ids"] else "without ids"
    yield f"A store of {facts['n_samples']:,} samples, {ids}."
    rows = {
        name: [
            f"{view['n_features']:,}",
            view["dtype"] + (", sparse" if view["sparse"] else ""),
            format_bytes(view["bytes"]),
        ]
        for name, view in facts["views"].items()
    }
    yield _view_table(rows, ["features", "values", "on disk"])
    yield f"Annotations: {', '.join(facts['annotations']) or 'none'}"


def _result_lines(facts: dict[str, Any]) -> Iterator[str]:
    from mvmc_dask.metrics import Evaluation

    counts = ", ".join(map(str, facts["n_clusters"]))
    yield f"A result for {facts['n_samples']:,} samples, with clusterings of {counts} clusters."
    yield f"Written {facts['written']} from {facts['source'] or 'data in memory'}."
    yield f"Earlier versions kept: {len(facts['kept_versions'])}"
    rows = {
        name: [f"{view['n_features']:,}", *(f"{share:.0%}" for share in view["shares"])]
        for name, view in facts["views"].items()
    }
    shares = [f"share in {k}" for k in range(len(facts["n_clusters"]))]
    yield _view_table(rows, ["features", *shares])
    if facts["notes"]:
        yield "\n  ".join(["What was done to the data:", *facts["notes"]]) + "\n"
    if facts["evaluation"]:
        yield Evaluation.from_dict(facts["evaluation"]).to_text()


def _view_table(rows: dict[str, list[str]], columns: list[str]) -> str:
    import pandas as pd

    table = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
    return f"\n{table.rename_axis(columns='view').to_string()}\n"
