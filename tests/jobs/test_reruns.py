import json
import shutil

import numpy as np
import pytest
import xarray as xr

from mvmc_dask import MVMC, InputError
from mvmc_dask.jobs import RejectedError
from mvmc_dask.store import fingerprint, list_versions
from tests.jobs.nightly import CASE, same_partition


def manifest_of(nightly):
    return json.loads((nightly.folder / "manifest.json").read_text())


def test_a_job_from_sources_to_labels_and_its_reruns(nightly):
    first = nightly.run()
    table = nightly.table
    assert list(table.index) == list(nightly.truth.index)
    for _, truth in nightly.truth.items():
        assert any(same_partition(truth, found) for _, found in table.items())
    direct = MVMC([3, 3], random_state=0).fit(nightly.folder / "views.zarr")
    np.testing.assert_array_equal(table, direct.labels_)
    assert nightly.leftovers == []
    account = manifest_of(nightly)
    assert account["status"] == "published"
    assert account["inputs"][str(nightly.folder / "left.csv")]
    assert account["evaluation"] == first.evaluation.to_dict()
    assert {"ingest", "graph", "sweeps", "publish"} <= set(account["timings"])

    before = fingerprint(nightly.result), fingerprint(nightly.folder / "labels.csv")
    again = nightly.run({"cluster.scheduler": "tcp://127.0.0.1:1"})  # it is never asked for
    assert again.manifest.skipped == ["ingest", "fit", "evaluate", "export"]
    assert again.evaluation == first.evaluation
    assert before == (fingerprint(nightly.result), fingerprint(nightly.folder / "labels.csv"))

    (nightly.folder / "labels.csv").unlink()
    assert nightly.run().manifest.skipped == ["ingest", "fit", "evaluate"]
    assert nightly.table.equals(table)

    rescored = nightly.run({"evaluation.support": True})
    assert rescored.manifest.skipped == ["ingest", "fit"]
    assert rescored.result.attrs["evaluation"]["clusterings"][0]["support"]["supported"]
    assert "evaluation" not in nightly.run({"evaluation.enabled": False}).result.attrs


def test_a_new_lambda_reuses_the_basis_and_the_graph(nightly, caplog):
    nightly.run()
    with caplog.at_level("INFO", "mvmc_dask"):
        outcome = nightly.run({"model.lambda1": 30})
    started = {record.stage for record in caplog.records if vars(record).get("event") == "start"}
    assert "sweeps" in started
    assert not started & {"ingest", "basis"}
    assert "graph: reused" in caplog.text
    fresh = MVMC([3, 3], lambda1=30, random_state=0).fit(nightly.folder / "views.zarr")
    np.testing.assert_allclose(outcome.result.objective, fresh.objective_, rtol=1e-6)


def test_one_rewritten_chunk_of_a_plain_zarr_group_is_noticed(nightly):
    views, _ = CASE.draw()
    plain = xr.Dataset({name: (("sample", f"{name}_x"), view) for name, view in views.items()})
    path = nightly.folder / "plain.zarr"
    plain.chunk(sample=100).to_zarr(path, consolidated=False)
    job = {"sources": [], "store": "plain.zarr"}
    before = nightly.run(job).result.labels
    for view in views:
        shutil.copyfile(path / view / "c/0/0", path / view / "c/3/0")
    after = nightly.run(job).result.labels
    np.testing.assert_array_equal(after[300:], after[:100])
    np.testing.assert_array_equal(after[:300], before[:300])


def test_a_missed_threshold_keeps_the_last_good_result(nightly):
    limits = {"thresholds.min_known_nmi": {"a": 0.9}, "thresholds.max_nmi": 0.2}
    nightly.run(limits)
    before = fingerprint(nightly.result), nightly.table
    rng = np.random.default_rng(0)
    nightly.deliver(edit=lambda table: table * 0 + rng.standard_normal(table.shape))
    with pytest.raises(RejectedError, match=r"NMI with 'a' is 0\.0"):
        nightly.run(limits)
    assert fingerprint(nightly.result) == before[0]
    assert nightly.table.equals(before[1])
    assert manifest_of(nightly)["status"] == "rejected"
    assert nightly.leftovers == []


def test_thresholds_hold_for_an_unchanged_result_too(nightly):
    nightly.run({"evaluation.support": True})
    passing = {"min_silhouette": 0, "min_cluster_size": 50, "max_nmi": 0.2, "min_stability": 0.9}
    nightly.run({"evaluation.support": True, "thresholds": passing | {"require_support": True}})
    for key, value in {"min_silhouette": 0.99, "min_cluster_size": 200, "max_nmi": 0}.items():
        with pytest.raises(RejectedError, match=f"{value}"):
            nightly.run({"evaluation.support": True, f"thresholds.{key}": value})
    with pytest.raises(InputError, match="annotations are: a, b"):
        nightly.run({"evaluation.support": True, "thresholds.min_known_nmi": {"c": 0.5}})
    assert len(list_versions(nightly.result)) == 1


@pytest.mark.parametrize(
    ("delivery", "message"),
    [
        ({"rows": slice(0, 300)}, "fell from 400 to 300"),
        ({"edit": lambda table: table.rename(columns={"left2": "new"})}, r"lost 1 .*'left2'"),
    ],
)
def test_a_suspect_delivery_stops_the_job_until_it_is_accepted(nightly, delivery, message):
    nightly.run()
    before = fingerprint(nightly.result)
    nightly.deliver(**delivery)
    with pytest.raises(RejectedError, match=message):
        nightly.run()
    assert fingerprint(nightly.result) == before
    assert nightly.command("--accept-changes") == 0
    assert fingerprint(nightly.result) != before
    assert nightly.run().manifest.status == "unchanged"


def test_deleting_the_result_starts_afresh(nightly):
    nightly.run()
    nightly.run({"evaluation.enabled": False})  # so that a version is kept
    shutil.rmtree(nightly.result)
    nightly.deliver(slice(0, 100))
    assert nightly.run().manifest.movement is None


def test_scaling_cannot_flip_overnight(nightly):
    first = nightly.run().result.scaling
    nightly.deliver(edit=lambda table: np.exp(table.clip(upper=8) + 1).round())  # skewed counts
    assert nightly.run().result.scaling == first
    edit = {"model.scaling": {"left": "standard"}}
    edited = nightly.run(edit).result.scaling
    assert (edited["left"]["method"], edited["right"]) == ("standard", first["right"])
    assert nightly.run(edit, accept_changes=True).result.scaling["right"] != first["right"]


def test_a_file_of_the_user_stops_the_job_before_any_work(nightly):
    (nightly.folder / "labels.csv").write_text("mine")
    with pytest.raises(InputError, match="did not write it"):
        nightly.run()
    assert (nightly.folder / "labels.csv").read_text() == "mine"
    assert not (nightly.folder / "views.zarr").exists()


def test_a_shared_work_folder_keeps_what_others_put_there(nightly):
    other = nightly.folder / "shared" / "mvmc-scratch-of-another-fit"
    other.mkdir(parents=True)
    nightly.run({"work_dir": "shared"})
    assert list(other.parent.iterdir()) == [other]
