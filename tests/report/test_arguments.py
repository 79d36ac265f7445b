import pytest

from mvmc_dask import MVMC, evaluate, report
from mvmc_dask.errors import InputError


@pytest.mark.parametrize("function", [evaluate, report.summarise])
@pytest.mark.parametrize("wrong", [MVMC(), "result.zarr"], ids=["model", "path"])
def test_a_model_or_a_path_is_told_how_to_give_a_result(function, wrong):
    with pytest.raises(InputError, match=r"result_.*open_result"):
        function(wrong)
