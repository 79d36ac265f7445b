"""Figures 2 and 3, from the runs of one data set."""

import pandas as pd
from matplotlib.figure import Figure

from mvmc_dask.report.style import COLOURS, INK, SEQUENTIAL, literal, new_figure, tidy

TITLES = {
    "SC std": "SC, standardised views ↑",
    "DI std": "DI, standardised views ↑",
    "NMI": "NMI between clusterings ↓",
    "NMI to classes": "NMI to the classes ↑",
}


def lambda_grid(runs: pd.DataFrame) -> Figure:
    figure = new_figure(8.5, 7, layout="constrained")
    for axes, measure in zip(figure.subplots(2, 2).flat, TITLES, strict=True):
        if runs[measure].isna().all():
            axes.remove()
            continue
        grid = runs.groupby(["lambda1", "lambda2"])[measure].mean().unstack()
        # A floor on the range keeps a flat grid from looking like a landscape.
        least = runs[measure].min()
        most = max(runs[measure].max(), least + 0.1)
        colours = axes.imshow(
            grid, cmap=SEQUENTIAL, vmin=least, vmax=most, origin="lower", aspect="auto"
        )
        for row, values in enumerate(grid.to_numpy()):
            for column, value in enumerate(values):
                ink = "white" if colours.norm(value) > 0.65 else INK
                axes.text(column, row, f"{value:.3f}", ha="center", va="center", size=8, color=ink)
        axes.set_xticks(range(grid.shape[1]), [f"{each:g}" for each in grid.columns])
        axes.set_yticks(range(grid.shape[0]), [f"{each:g}" for each in grid.index])
        tidy(axes).set(xlabel="λ2", ylabel="λ1")
        axes.set_title(TITLES[measure], size=10)
    return _titled(figure, runs)


def by_clusterings(runs: pd.DataFrame) -> Figure:
    titles = TITLES | {"CPU s": "CPU seconds"}
    measures = [measure for measure in titles if runs[measure].notna().any()]
    figure = new_figure(2.3 * len(measures), 2.7, layout="constrained")
    for axes, measure in zip(figure.subplots(1, len(measures)), measures, strict=True):
        scores = runs.groupby("h")[measure].agg(["mean", "std"]).fillna({"std": 0})
        axes.errorbar(scores.index, scores["mean"], scores["std"], fmt="o-", ms=4, c=COLOURS[0])
        axes.update_datalim([(scores.index[0], 0)])
        axes.margins(y=0.1)
        axes.set_xticks(scores.index[:: 1 + len(scores) // 8])
        tidy(axes, framed=False).set(xlabel="clusterings, h")
        axes.set_title(titles[measure], size=10)
    return _titled(figure, runs)


def _titled(figure: Figure, runs: pd.DataFrame) -> Figure:
    n_runs = runs["seed"].nunique()
    basis = f"mean of {n_runs} runs" if n_runs > 1 else "one run"
    figure.suptitle(f"{literal(runs['data'].iloc[0])}, {basis}", size=11)
    return figure
