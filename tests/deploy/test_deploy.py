"""The manifests against their schemas, and their commands run as processes on loopback."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import yaml

from mvmc_dask.clusters.starting import MALLOC_SETTINGS
from tests.processes import kill_group, listening_hosts, write_certificate

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
DASKJOB = yaml.safe_load((DEPLOY / "kubernetes/daskjob.yaml").read_text())
CLUSTER = DASKJOB["spec"]["cluster"]["spec"]
PODS = [CLUSTER["scheduler"]["spec"], CLUSTER["worker"]["spec"], DASKJOB["spec"]["job"]["spec"]]
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())
DOCKERFILE = re.findall(r"^([A-Z]+) (.*)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)


@pytest.fixture
def data(tmp_path, monkeypatch):
    """The folder that the files call /data, with a small job in it."""
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    np.save("view.npy", np.eye(4)[np.arange(90) % 3] * 9 + rng.normal(size=(90, 4)))
    Path("job.toml").write_text(
        'sources = ["view.npy"]\nstore = "store"\nmodel.clusters = [3]\n'
        'evaluation.enabled = false\noutputs.result = "result"\n'
    )
    return tmp_path


def assert_solved(data):
    labels = xr.open_zarr(data / "result")["labels"].values.reshape(30, 3)
    assert (labels == labels[0]).all() and len(set(labels[0])) == 3


def run_on_loopback(commands, data, replacements):
    """Start the scheduler and a worker, then run the job. Only hosts, ports and paths change."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    replacements = {"/data/": f"{data}/", **replacements, r"\b8786$": port}
    for pattern, value in replacements.items():
        commands = [[re.sub(pattern, value, word) for word in command] for command in commands]
    *servers, job = commands
    assert all(any(re.search(r"127\.0\.0\.1(?!:0)", word) for word in c) for c in commands)
    for command in servers:  # with neither, Dask listens on every address
        assert re.search(r"--host 127\.0\.0\.1 |--interface lo ", " ".join(command))
    with ExitStack() as stack:
        started = []
        for command in servers:
            started.append(subprocess.Popen(command, start_new_session=True))
            stack.callback(kill_group, started[-1])
        subprocess.run(job, check=True, timeout=120)
        assert listening_hosts(*[process.pid for process in started]) == {"127.0.0.1"}
    assert_solved(data)


def test_the_commands_of_the_daskjob(data):
    tls = write_certificate(data / "keys")
    replacements = {
        r"mvmc-scheduler|\$\(POD_IP\)": "127.0.0.1",
        "/tls/tls.crt": tls["tls_cert"],
        "/tls/tls.key": tls["tls_key"],
    }
    run_on_loopback([pod["containers"][0]["args"] for pod in PODS], data, replacements)


def test_the_commands_of_the_compose_file(data):
    commands = [COMPOSE["services"][name]["command"] for name in ("scheduler", "worker", "job")]
    commands[0] = [
        *commands[0][:2],
        *(w.replace("scheduler", "127.0.0.1") for w in commands[0][2:]),
    ]
    run_on_loopback(commands, data, {"//scheduler": "//127.0.0.1", "eth0": "lo"})


def test_the_cron_entry(data):
    entry = (DEPLOY / "crontab").read_text().splitlines()[-1].split(maxsplit=5)[-1]
    command = entry.replace(r"\%", "%").replace("/data/", f"{data}/")
    job = data / "job.toml"
    job.write_text(job.read_text().replace('"store"', '"store-${date}"'))
    assert subprocess.check_output(["sh", "-c", command], text=True) == ""
    assert_solved(data)


def test_nothing_is_published_outside():
    assert not any("ports" in service for service in COMPOSE["services"].values())
    assert COMPOSE["networks"]["default"]["internal"]
    assert CLUSTER["scheduler"]["service"]["type"] == "ClusterIP"
    assert not any(pod.get("hostNetwork") for pod in PODS)


def test_the_manifests_match_the_schemas_of_kubernetes():
    validator = pytest.importorskip("kubernetes_validate")
    version = "1.33"
    resources = list(yaml.safe_load_all((DEPLOY / "kubernetes/cronjob.yaml").read_text()))
    made = [("Pod", pod) for pod in PODS] + [("Service", CLUSTER["scheduler"]["service"])]
    resources += [
        {"apiVersion": "v1", "kind": kind, "metadata": {"name": "mvmc"}, "spec": spec}
        for kind, spec in made  # what the operator makes of the DaskJob
    ]
    for resource in resources:
        validator.validate(resource, version, strict=True)
    with pytest.raises(validator.ValidationError):
        validator.validate({**resources[-1], "spec": {"tpye": "ClusterIP"}}, version, strict=True)


def closed(schema):
    """A schema that also refuses unknown keys."""
    if not isinstance(schema, dict):
        return schema
    schema = {key: closed(value) for key, value in schema.items()}
    is_object = schema.get("type") == "object" and "properties" in schema
    return {"additionalProperties": False, **schema} if is_object else schema


def test_the_daskjob_matches_the_schema_of_the_operator():
    jsonschema = pytest.importorskip("jsonschema")
    folder = os.environ.get("MVMC_DASK_KUBERNETES") or pytest.skip("see deploy/README.md")
    definition = next(Path(folder).rglob("crds/daskjob.yaml")).read_text()
    version = yaml.load(definition, getattr(yaml, "CSafeLoader", yaml.SafeLoader))["spec"][
        "versions"
    ][0]
    schema = closed(version["schema"]["openAPIV3Schema"]["properties"]["spec"])
    validator = jsonschema.Draft4Validator(schema)
    validator.validate(DASKJOB["spec"])
    assert not validator.is_valid(json.loads(json.dumps(DASKJOB["spec"]).replace("args", "argz")))


def test_the_image_has_the_settings_of_local_workers():
    variables = dict(pair.split("=") for pair in dict(DOCKERFILE)["ENV"].split())
    assert {name: int(variables[name]) for name in MALLOC_SETTINGS} == MALLOC_SETTINGS


@pytest.mark.skipif(not os.environ.get("CI"), reason="installs every dependency; set CI=true")
def test_the_steps_of_the_dockerfile(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    environment = {**os.environ, "PATH": f"{tmp_path}/venv/bin{os.pathsep}{os.environ['PATH']}"}
    environment["PIP_NO_COMPILE"] = "0"  # pip's way to say: skip the byte code, which is slow
    folder = tmp_path
    for step, text in DOCKERFILE:
        if step == "WORKDIR":
            (folder := tmp_path / text.lstrip("/")).mkdir()
        elif step == "COPY":
            *sources, target = text.split()
            for source in sources:
                copy = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
                copy(ROOT / source, folder / target)
        elif step == "RUN":
            subprocess.run(text, shell=True, check=True, cwd=folder, env=environment)
        elif step == "CMD":
            program, *arguments = json.loads(text)
            command = [tmp_path / "venv/bin" / program, *arguments]
            assert "usage: mvmc" in subprocess.check_output(command, cwd=folder, text=True)
