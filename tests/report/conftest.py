import numpy as np
import pytest
import xarray as xr

from mvmc_dask import MVMC, report
from mvmc_dask.datasets import Planted

AWKWARD = ["<script>alert(1)</script>", r"$\frac{1$", "細胞🧬", '=1+1,"x"', "_under", "{{ 7*7 }}"]


@pytest.fixture(scope="session")
def awkward():
    return AWKWARD


@pytest.fixture(scope="session")
def views():
    """Two groupings, in views whose every name is awkward in HTML, mathtext or a spreadsheet."""
    carried = {"<b>one": {"a": 7, "b": 1}, "$two_$": {"b": 6}}
    arrays, truth = Planted(300, {"a": 6, "b": 2}, carried, n_features=12).draw()
    coords = {f"{name}_feature": [f"{AWKWARD[j % 6]}{j}" for j in range(12)] for name in arrays}
    coords |= {
        "sample": [f"{AWKWARD[row % 6]}{row}" for row in range(300)],
        "<i>kind$^$": ("sample", np.array(AWKWARD)[truth["a"]]),
        "side": ("sample", np.where(np.arange(300) % 10, truth["b"], np.nan)),
    }
    variables = {name: (("sample", f"{name}_feature"), rows) for name, rows in arrays.items()}
    return xr.Dataset(variables, coords)


@pytest.fixture(scope="session")
def result(views):
    return MVMC([6, 2], random_state=0).fit(views).result_


@pytest.fixture(scope="session")
def summary(result, views):
    return report.summarise(result, views)


@pytest.fixture(scope="session")
def page(summary, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    report.write_page(summary, path)
    return path
