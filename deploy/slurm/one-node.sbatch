#!/bin/bash
# A job on the cores of one node: sbatch one-node.sbatch JOB.toml [options of mvmc run]
#SBATCH --job-name=mvmc
#SBATCH --nodes=1
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00
#SBATCH --signal=B:TERM@60
set -euo pipefail

# With exec, the signal before the time limit reaches mvmc, which stops cleanly.
exec mvmc run "$@" --workers "$SLURM_CPUS_PER_TASK" --log-json
