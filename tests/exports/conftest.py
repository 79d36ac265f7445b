import pandas as pd
import pytest

from mvmc_dask import MVMC
from mvmc_dask.datasets import Planted

AWKWARD_IDS = ["007", "=1+1", "-5", "@home", 'say "hi", twice', "1e5", "é漢", "NA", "+cmd|x"]


@pytest.fixture(scope="session")
def sample_ids():
    return AWKWARD_IDS + [f"cell{row}" for row in range(len(AWKWARD_IDS), 150)]


@pytest.fixture(scope="session")
def fitted(sample_ids):
    lengths = {"a": 8.0, "b": 7.0}
    views, _ = Planted(150, {"a": 3, "b": 2}, {"x": lengths, "y": lengths}, n_features=8).draw()
    frames = {name: pd.DataFrame(view, sample_ids) for name, view in views.items()}
    return MVMC([3, 2], memberships=True, random_state=0).fit(frames).result_
