#!/bin/bash
# Accepts the nodes of a job, and writes the commands that drain the bad ones.
#
#   fleetctl init
#   sbatch --nodes=16 --gpus-per-node=8 acceptance.sbatch [PLAN]
#
# Ask for the GPUs by number: a job step does not get those that --exclusive alone implies.
#SBATCH --job-name=fleetctl
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=2:00:00
# The other nodes go on when one fails.
#SBATCH --no-kill
# Two minutes before the time limit, the run stops in good order. `run --resume` in a later job finishes it.
#SBATCH --signal=B:TERM@120
set -u

label=job-$SLURM_JOB_ID
fleetctl run "${1:-plans/acceptance.yaml}" --hosts slurm --label "$label" &
run=$!
trap 'kill "$run"; wait "$run"' TERM
wait "$run"
verdict=$?

fleetctl report "$label" --output "$label.html"
# For an operator to read, and then to run: sh job-N.drain
fleetctl report "$label" --format drain --output "$label.drain"
exit "$verdict"
