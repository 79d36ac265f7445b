#!/bin/bash
# A small job that submits each worker as a job of its own. From a folder that all nodes see:
#   sbatch many-nodes.sbatch JOB.toml INTERFACE WORKERS [options of mvmc run]
#SBATCH --job-name=mvmc
#SBATCH --cpus-per-task=1
#SBATCH --mem=3G
#SBATCH --time=12:00:00
#SBATCH --signal=B:TERM@60
set -euo pipefail

exec mvmc run "$1" --set cluster.slurm=true --set "cluster.slurm_interface=$2" \
    --workers "$3" --memory-limit 2GB --log-json "${@:4}"
