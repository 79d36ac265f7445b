"""`mvmc evaluate`: score a saved result."""

import argparse

from mvmc_dask.cli import options


def add_parser(subparsers: options.Subparsers) -> None:
    parser = subparsers.add_parser("evaluate", help="score a result, beside what chance scores")
    parser.add_argument("result", metavar="RESULT")
    parser.add_argument(
        "store", nargs="?", metavar="STORE", help="the same samples, with further known labelings"
    )
    parser.add_argument(
        "--no-support", action="store_true", help="skip the test against structureless data"
    )
    parser.add_argument("--seed", type=options.seed, default=0, help="for sampling and shuffling")
    parser.add_argument("--json", action="store_true", help="print all of it as JSON")
    options.add_cluster_options(parser)


def run(args: argparse.Namespace) -> int:
    from mvmc_dask.metrics import evaluate
    from mvmc_dask.progress import stage
    from mvmc_dask.result import open_result

    result = open_result(args.result)
    with options.connect_as_asked(args), stage("evaluate"):
        evaluation = evaluate(result, args.store, support=not args.no_support, seed=args.seed)
    if args.json:
        options.print_json(evaluation.to_dict())
    else:
        print(evaluation.to_text())
    return 0
