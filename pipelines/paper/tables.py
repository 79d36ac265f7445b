"""Means and deviations over the runs, with the paper's paired t-test."""

import numpy as np
import pandas as pd
from scipy.stats import ttest_rel

# 1 where more is better
DIRECTIONS = {"SC": 1, "DI": 1, "SC std": 1, "DI std": 1, "NMI": -1, "JC": -1, "NMI to classes": 1}
LEVEL = 0.05
LEGEND = (
    "Mean ± standard deviation. +/-: better/worse than the method under 'against' "
    f"(two-sided t-test, paired by seed, p < {LEVEL})."
)


def summary(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs of one data set, as a row of text for each method."""
    methods = {name: own.set_index("seed") for name, own in runs.groupby("method", sort=False)}
    measures = [name for name in DIRECTIONS if name in runs and runs[name].notna().any()]
    rows = {}
    for name, own in methods.items():
        against = own["against"].iloc[0]
        other = methods.get(against, own)
        rows[name] = {each: _cell(own[each], other[each], DIRECTIONS[each]) for each in measures}
        rows[name]["CPU s"] = f"{own['CPU s'].median():.1f}"
        rows[name]["against"] = "" if other is own else against
    return pd.DataFrame.from_dict(rows, orient="index")


def overall(runs: pd.DataFrame) -> pd.DataFrame:
    """Each seed's mean over the data sets, for the methods that ran on all of them."""
    everywhere = runs.groupby("method")["data"].transform("nunique") == runs["data"].nunique()
    groups = runs[everywhere].groupby(["method", "against", "seed"], sort=False, dropna=False)
    return groups.mean(numeric_only=True).reset_index()


def _cell(own: pd.Series, other: pd.Series, direction: int) -> str:
    if own.isna().any():
        return ""
    spread = f" ± {own.std():.3f}" if len(own) > 1 else ""
    return f"{own.mean():.3f}{spread} {_mark(direction * (own - other))}"


def _mark(gains: pd.Series) -> str:
    if len(gains) < 2 or not np.isfinite(gains).all() or np.allclose(gains, 0):
        return " "
    # The same gain in every run leaves no variance to divide by.
    steady = np.allclose(gains, gains.mean())
    if steady or ttest_rel(gains, np.zeros(len(gains))).pvalue < LEVEL:
        return "+" if gains.mean() > 0 else "-"
    return " "
