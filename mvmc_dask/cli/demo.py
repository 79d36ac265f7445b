"""`mvmc demo`: two groupings of the same generated objects."""

import argparse

from mvmc_dask.cli import options
from mvmc_dask.errors import InputError


def add_parser(subparsers: options.Subparsers) -> None:
    parser = subparsers.add_parser("demo", help="find two groupings in generated data, in seconds")
    parser.add_argument("--seed", type=options.seed, default=0, help="draws other objects")
    parser.add_argument(
        "--save", metavar="STORE", help="keep the data as a store, to try the other commands on"
    )
    parser.set_defaults(quiet=True)  # the table is all that a newcomer needs


def run(args: argparse.Namespace) -> int:
    import shlex

    from mvmc_dask.datasets import figure_one
    from mvmc_dask.estimators import MVMC
    from mvmc_dask.metrics import evaluate
    from mvmc_dask.store import open_views, stored_kind, write_store

    arrays, truth = figure_one(args.seed)
    known = {name: ("sample", labels) for name, labels in truth.items()}
    views = open_views(arrays).assign_coords(known)
    if args.save:
        if stored_kind(args.save):
            raise InputError(
                f"{args.save} exists, and the demo replaces nothing. Choose a new name."
            )
        write_store(views, args.save)
    result = MVMC([6, 6], random_state=args.seed).fit(arrays).result_
    scores = evaluate(result, views, support=False)

    print(
        f"{scores.n_samples:,} generated objects each have one of 2 shapes, 3 textures and 3 "
        "colours.\nOne view of them shows shape and texture, the other shape and colour.\n"
        "Asked for two clusterings of 6 clusters, and told nothing else, MVMC found:\n"
    )
    names = "".join(f"  {name.replace('_', ' '):>17}" for name in truth)
    print(f"  {'match with':<15}{names}")
    rows = {
        f"clustering {k}": [scores.known[name].matches[k].nmi.value for name in truth]
        for k in range(len(result.n_clusters))
    }
    rows["shuffled labels"] = [scores.known[name].matches[0].nmi.shuffled for name in truth]
    for title, values in rows.items():
        print(f"  {title:<15}" + "".join(f"  {value:>17.2f}" for value in values))
    print(
        "\nA match (NMI) of 1 is the same grouping, and 0 an unrelated one. The true groupings "
        "share\nshape, so a clustering that equals one of them also matches the other in part.\n"
    )
    store = shlex.quote(args.save or "demo.zarr")
    steps = [] if args.save else [f"mvmc demo --save {store}"]
    steps.append(f"mvmc fit {store} --clusters 6,6 --out result.zarr --report report.html")
    print("\n  ".join(["Next:", *steps]))
    return 0
