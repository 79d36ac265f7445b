"""Files as their authors published them. They are not part of the project: set MVMC_DATA."""

import pytest

from mvmc_dask.errors import InputError
from mvmc_dask.ingestion import ingest

READINGS = {
    "3Sources.mat": (169, [3560, 3631, 3068], ["y"]),
    "Wikipedia.mat": (2866, [128, 10], ["y"]),
    "gmc_BBCSport.mat": (544, [3183, 3203], ["truelabel"]),
    "gmc_TwoMoon.mat": (200, [2, 2], ["y0"]),
    "Cora.mat": (2708, [2708, 1433, 2706, 2706], ["y"]),
    "my_UCI.mat": (2000, [240, 76, 6], ["gt"]),
    "3-sources_dup.mat": (169, [3560, 3631, 3068], ["Y"]),
    "v73_synthetic_data.mat": (200, [2, 2], ["Y"]),
    "v73_header70_Handwritten_numerals.mat": (2000, [216, 76, 64, 6, 240, 47], ["labels"]),
    "incomplete_NGs_Per0.1.mat": (500, [2000] * 3, ["truelabel"]),
    "incomplete_3Sources.mat": (416, [3560, 3631, 3068], ["label"]),
    "AML_h5ad.h5ad": (250, [462, 197], None),
    "citeseq_demo.h5mu": (500, [2000, 10], None),
    "aml_mirna": (188, [705], []),
    "LUAD__protein_RPPA.txt": (364, [289], []),
    "sst_ndjfm_anom.nc": (50, [540], []),
}
REFUSALS = {
    "cornellRnSp.mat": "triplets",
    "v73_washington_Kmatrix.mat": "kernels",
    "broken_BBC4view.mat": "damaged",
    "lfs_pointer_Caltech101-20.mat": "Git LFS",
}


@pytest.fixture
def read(tmp_path, data_dir):
    def read(name, **options):
        return ingest(tmp_path / "store", data_dir / "files" / name, dry_run=True, **options)

    return read


@pytest.mark.parametrize("name", READINGS)
def test_readings(read, name):
    summary, (n, widths, annotations) = read(name), READINGS[name]
    assert (summary.n_samples, [view.n_features for view in summary.views.values()]) == (n, widths)
    assert annotations in (None, summary.annotations)


@pytest.mark.parametrize("name", REFUSALS)
def test_refusals(read, name):
    with pytest.raises(InputError, match=REFUSALS[name]):
        read(name)


def test_what_is_missing(read):
    views = read("incomplete_NGs_Per0.1.mat").views.values()
    assert [view.missing_samples for view in views] == [235, 216, 221]
    assert read("sst_ndjfm_anom.nc").views["sst"].missing_features == 90


def test_ids_that_r_respelled(read, data_dir):
    assert (
        "188 match in all"
        in read("aml_mirna", annotations=data_dir / "files/aml_clinical").to_text()
    )
