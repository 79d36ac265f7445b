#!/bin/bash
# Runs both sbatch scripts on a throwaway one-node SLURM, and checks that a worker whose job ends
# is replaced. Needs root, Debian's slurm-wlm and munge, and `mvmc` and its `python` on PATH.
# The daemons get a network with only loopback, and end with this script.
set -euo pipefail
if [[ ${1:-} != --inside ]]; then
    exec unshare --net --uts --pid --fork --kill-child --mount-proc bash "$0" --inside
fi
scripts=$(dirname "$(realpath "$0")")
folder=$(mktemp -d)
trap 'status=$?; ((status == 0)) || tail -n 15 "$folder"/*.{log,out}; rm -rf "$folder"' EXIT
cd "$folder"
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # SLURM resolves no name while 127.0.0.1 is the only address

export SLURM_CONF=$folder/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=check
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket=$folder/munge.socket
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
NodeName=localhost CPUs=4 RealMemory=16000
PartitionName=all Nodes=ALL Default=YES
CONF
mkdir state spool
mungekey --keyfile "$folder/munge.key"
munged --foreground --force --key-file munge.key --socket "$folder/munge.socket" \
    --pid-file "$folder/munge.pid" --seed-file "$folder/munge.seed" >munge.log 2>&1 &
sleep 1
slurmctld -D >slurmctld.log 2>&1 &
slurmd -D >slurmd.log 2>&1 &
timeout 40 bash -c 'until sinfo -h -o %t | grep -qx idle; do sleep 1; done'

python - <<'PYTHON'
import numpy as np
rng = np.random.default_rng(0)
shape, colour = rng.integers(3, size=3000), rng.integers(2, size=3000)
views = {name: np.eye(8)[labels] * 9 + rng.normal(size=(3000, 8))
         for name, labels in [("view_outline", shape), ("view_hue", colour)]}
np.savez("data.npz", **views, label_shape=shape, label_colour=colour)
PYTHON
cat >job.toml <<'TOML'
sources = ["data.npz"]
store = "store.zarr"
model.clusters = [3, 2]
thresholds.min_known_nmi = {shape = 0.98, colour = 0.98}
outputs.result = "${name}.zarr"
TOML
timeout 200 sbatch --wait --cpus-per-task=2 "$scripts/one-node.sbatch" job.toml --var name=one
test -d one.zarr && echo "one-node.sbatch: passed"
timeout 200 sbatch --wait "$scripts/many-nodes.sbatch" job.toml lo 2 --var name=many
test -d many.zarr && echo "many-nodes.sbatch: passed"

timeout 240 python - <<'PYTHON'
import os
import time
from mvmc_dask.clusters import ClusterSettings, connect

def job_at_least(seconds):
    time.sleep(seconds)
    return os.environ["SLURM_JOB_ID"]

settings = ClusterSettings(slurm=True, slurm_interface="lo", workers=1, memory_limit="1GB")
with connect(settings) as client:
    first = client.submit(job_at_least, 0).result()
    running = client.submit(job_at_least, 40)
    assert os.system(f"scontrol update job {first} EndTime=now+2") == 0
    second = running.result()
    assert second != first and client.scheduler.address.startswith("tls://")
print(f"worker job {first} ran out of time and job {second} finished its task: passed")
PYTHON
sleep 3
test -z "$(squeue --noheader --states=pending,running)"
echo "no job is left: passed"
