import re
import tomllib

import pytest

from mvmc_dask import MVMC, MVMCC, InputError
from mvmc_dask.jobs.job import Job
from mvmc_dask.jobs.loading import load_job, toml_value
from mvmc_dask.jobs.manifest import Manifest
from mvmc_dask.jobs.secrets import without_secrets
from mvmc_dask.jobs.settings import ModelSettings
from mvmc_dask.jobs.template import job_template

LEAST = 'store = "views.zarr"\n[outputs]\nresult = "out/result.zarr"\n[model]\nclusters = [4, 3]\n'


@pytest.fixture
def load(tmp_path):
    def load_text(text, *args, encoding="utf-8"):
        (tmp_path / "job.toml").write_text(text, encoding=encoding)
        return load_job(tmp_path / "job.toml", *args)

    return load_text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LEAST + "lamda1 = 3", "model.lamda1: unknown key; did you mean lambda1?"),
        (LEAST + "n_neighbors = 3", "did you mean neighbors?"),
        (LEAST + "keep = 3", "did you mean keep, under [outputs]?"),
        (LEAST + "sources = []", "did you mean sources, above the first [table]?"),
        (LEAST + "[clustre]", "did you mean cluster?"),
        (LEAST + "[evaluation]\nxyz = 1", "the keys here are enabled, support"),
        ('sources = [{path = "a", layr = "b"}]\n' + LEAST, "did you mean layer?"),
        (LEAST + "lambda1 = -1", "model.lambda1: input should be greater than or equal to 0"),
        (LEAST + "lambda1 = nan", "model.lambda1"),
        (LEAST + 'scaling = "zscore"', "Unknown scaling 'zscore'"),
        (LEAST.replace("[4, 3]", "[4, 1]"), "clusters[1] must be a whole number of at least 2"),
        (LEAST.replace("[4, 3]", "[4.5]"), "model.clusters: cannot read"),
        (LEAST.replace('store = "views.zarr"', ""), "store: this is required"),
        (LEAST + "[evaluation]\nenabled = false\n[thresholds]\nmax_nmi = 0.1", "need evaluation"),
        (LEAST + "seed = ", "line 6"),
        (LEAST.replace("out/", "${day}/"), "--var day=VALUE"),
    ],
)
def test_mistakes_are_named(load, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(text + "\n")


def test_paths_are_taken_from_the_file(load, tmp_path):
    job = load(
        'sources = ["a=a.csv", "s3://bucket/b.csv", "/data/c.csv"]\n'
        + LEAST
        + '[ingest]\nannotations = "known.csv"\n[cluster]\nscheduler_file = "dask.json"'
    )
    assert [source.path for source in job.sources] == [
        str(tmp_path / "a.csv"),
        "s3://bucket/b.csv",
        "/data/c.csv",
    ]
    assert job.ingest.annotations[0].path == str(tmp_path / "known.csv")
    assert job.outputs.result == str(tmp_path / "out/result.zarr")
    assert str(job.cluster.scheduler_file) == str(tmp_path / "dask.json")


def test_a_scheduler_can_override_values(load):
    text = LEAST.replace("out/", "${day}/") + "[variables]\nday = 2027-01-01"
    assert "2027-01-01/" in load(text).outputs.result
    job = load(text, {"day": '02"\n[x]'}, {"model.lambda1": toml_value("20")})
    assert '02"\n[x]/' in job.outputs.result  # a value is never read as TOML
    assert job.model.lambda1 == 20
    with pytest.raises(InputError, match="has no value"):
        load(text, {"day": ""})
    with pytest.raises(InputError, match=r"no \$\{date\}.*day"):
        load(text, {"date": "2027-01-02"})


def test_a_cluster_on_the_command_line_replaces_that_of_the_file(load):
    text = LEAST + '[cluster]\nworkers = 2\nmemory_limit = "1GB"\ntimeout = 7'
    cluster = load(text, {}, {}, {"scheduler": "tcp://127.0.0.1:1"}).cluster
    assert (cluster.scheduler, cluster.workers, cluster.timeout) == ("tcp://127.0.0.1:1", None, 7)


def test_files_as_windows_saves_them(load):
    assert load(LEAST.replace("\n", "\r\n"), encoding="utf-8-sig") == load(LEAST)
    with pytest.raises(InputError, match="UTF-8"):
        load(LEAST, encoding="utf-16")


@pytest.mark.parametrize("result", ["views.zarr", "views.zarr/result"])
def test_an_output_may_not_lie_in_the_store(load, result):
    with pytest.raises(InputError, match="path of its own"):
        load(LEAST.replace("out/result.zarr", result)).check_places()


@pytest.mark.parametrize(
    ("lines", "labels", "message"),
    [
        ('sources = ["*.csv"]', "labels.csv", "matches the source"),
        ('sources = ["**/*.csv"]', "out/deep/labels.csv", "matches the source"),
        ('sources = ["a.csv"]\ningest.annotations = "labels.csv"', "labels.csv", "the source"),
        ('sources = ["out/result.zarr/embedding"]', "labels.csv", "inside, the result"),
        ('sources = ["data"]\nwork_dir = "data/work"', "labels.csv", "inside, the source"),
    ],
)
def test_a_job_never_reads_what_it_writes(load, lines, labels, message):
    load(f'sources = ["*.csv"]\n{LEAST}', {}, {"outputs.labels": "out/labels.csv"}).check_places()
    with pytest.raises(InputError, match=message):
        load(f"{lines}\n{LEAST}", {}, {"outputs.labels": labels}).check_places()


def test_support_cannot_be_required_of_the_preset():
    values = tomllib.loads(LEAST) | {"thresholds": {"require_support": True}}
    values["model"]["preset"] = "paper"
    with pytest.raises(ValueError, match="no preset"):
        Job.model_validate(values)


def test_each_example_in_the_template_is_valid():
    least = tomllib.loads(LEAST)
    lines = job_template(least).splitlines()
    for place, line in enumerate(lines):
        if re.match(r"# \w+ = (?!\.\.\.)", line):
            uncommented = "\n".join([*lines[:place], line[2:], *lines[place + 1 :]])
            values = tomllib.loads(uncommented)
            values.pop("cluster")  # some of its keys need each other
            if "feature_clusters" in line or "feature_labels" in line:
                values["model"]["model"] = "mvmcc"
            Job.model_validate(values)
    assert Job.model_validate(tomllib.loads("\n".join(lines))) == Job.model_validate(least)


def test_every_parameter_of_the_estimator_is_a_setting():
    fields = ModelSettings.model_fields
    declared = {field.serialization_alias or name for name, field in fields.items()}
    assert {*MVMC().get_params(), *MVMCC().get_params()} - declared == {"work_dir"}


def test_credentials_are_hidden(load):
    job = load(
        'sources = ["https://me:hunter2@host/a.csv?token=hunter2"]\n'
        + LEAST
        + '[cluster]\nslurm = true\nworkers = 1\nmemory_limit = "1GB"\nslurm_interface = "lo"\n'
        + 'slurm_prologue = ["export KEY=hunter2"]'
    )
    written = str(Manifest.start(job).to_dict())
    assert "host/a.csv" in written
    assert "hunter2" not in written
    hidden = without_secrets({"s3://key:p@ss@host/a": ["see https://host/b?sig=secret, c?.csv"]})
    assert hidden == {"s3://***@host/a": ["see https://host/b?*** c?.csv"]}
    assert without_secrets("s3://key:se/cret@host/a") == "s3://***@host/a"
