#!/usr/bin/env bash
# Gates a release inside one allocation, and goes on where it stopped if the job is requeued.
# Submit it from a folder that all nodes share: sbatch ci/gate.sbatch POLICY.toml [RESULT_DIR]
# Install the wheel in a shared folder too, and put its streamgate on the path or in $STREAMGATE.
#SBATCH --job-name=streamgate
#SBATCH --nodes=1
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --time=4:00:00
#SBATCH --requeue
#SBATCH --signal=B:TERM@120
set -euo pipefail

policy=${1:?usage: sbatch ci/gate.sbatch POLICY.toml [RESULT_DIR]}
exec "${STREAMGATE:-streamgate}" gate "$policy" --launcher srun --resume \
  --out "${2:-streamgate-results/job-$SLURM_JOB_ID}"
