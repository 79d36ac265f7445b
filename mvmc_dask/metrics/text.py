"""An evaluation as plain tables."""

from mvmc_dask.metrics.evaluation import Evaluation, Score

LISTED = 10  # rows of a table that can grow long; the rest are in `to_dict`


def describe(evaluation: Evaluation) -> str:
    heading = f"{evaluation.n_samples:,} samples. In brackets: what shuffled labels score."
    sections = [_quality(evaluation), _support(evaluation), _overlaps(evaluation)]
    sections.append(_known(evaluation))
    return "\n\n".join([heading, *("\n".join(lines) for lines in sections if lines)])


def _quality(evaluation: Evaluation) -> list[str]:
    rows = [
        [
            k,
            len(found.sizes),
            f"{min(found.sizes):,} to {max(found.sizes):,}",
            found.silhouette,
            found.dunn,
        ]
        for k, found in enumerate(evaluation.clusterings)
    ]
    how = (
        "exact"
        if evaluation.exact
        else f"on a sample of {evaluation.n_measured:,} rows, so Dunn is an upper bound"
    )
    return [
        "How well separated are the clusters? (higher is better)",
        *_table(["clustering", "clusters", "sizes", "silhouette", "Dunn"], rows),
        f"  Measured in the {evaluation.space}; {how}.",
    ]


def _support(evaluation: Evaluation) -> list[str]:
    rows = [
        [k, f"{support.stability:z.2f}", f"{support.gap:z.2f}", support.verdict]
        for k, found in enumerate(evaluation.clusterings)
        if (support := found.support)
    ]
    if not rows:
        return []
    return [
        "Is each clustering real? (1 is best; structureless data has a gap of about 0 or less)",
        *_table(["clustering", "stability", "gap", "verdict"], rows),
    ]


def _overlaps(evaluation: Evaluation) -> list[str]:
    pairs = sorted(evaluation.overlaps, key=lambda pair: -(pair.nmi.value or 0))
    if not pairs:
        return []
    rows = [[f"{pair.first} and {pair.second}", pair.nmi, pair.jaccard] for pair in pairs]
    return [
        "How alike are the clusterings? (lower is better; 1 means equal)",
        *_table(["clusterings", "NMI", "Jaccard"], rows[:LISTED]),
        *_more(len(rows), "pairs, less alike"),
    ]


def _known(evaluation: Evaluation) -> list[str]:
    lines = []
    if evaluation.known:
        ranked = sorted(
            evaluation.known.items(),
            key=lambda item: -(item[1].matches[item[1].best].nmi.value or 0),
        )
        rows = [
            [
                name,
                len(known.classes),
                f"{known.n_labelled:,}",
                known.best,
                known.matches[known.best].nmi,
                known.matches[known.best].ari,
            ]
            for name, known in ranked
        ]
        lines = [
            "Do they match the known labelings? (1 means equal)",
            *_table(
                ["labeling", "classes", "samples", "best clustering", "NMI", "ARI"], rows[:LISTED]
            ),
            *_more(len(rows), "labelings, matched less well"),
        ]
    if skipped := [f"{_cell(name)} ({why})" for name, why in evaluation.skipped.items()]:
        lines.append(f"Annotations not taken as labelings: {', '.join(skipped[:LISTED])}")
        lines += _more(len(skipped), "annotations")
    return lines


def _more(count: int, what: str) -> list[str]:
    return [f"  and {count - LISTED} more {what}"] if count > LISTED else []


def _table(header: list[str], rows: list[list[object]]) -> list[str]:
    cells = [header, *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells]


def _cell(value: object) -> str:
    if isinstance(value, Score):
        return f"{_number(value.value)} ({_number(value.shuffled)})"
    text = str(value)
    # A name from a user's file must not break the table or drive the terminal.
    return text if text.isprintable() else repr(text)


def _number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:z.3f}"
