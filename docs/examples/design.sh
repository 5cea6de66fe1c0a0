#!/bin/bash
# Usage: sbatch design.sh DESIGN FOLDER. Submit it again to finish what the time limit killed.
#SBATCH --job-name=mgemu-design
#SBATCH --array=0-7
#SBATCH --cpus-per-task=32
#SBATCH --mem=80G
#SBATCH --time=12:00:00
# With the extra `gpu`, ask for --gpus=1 and a few cores.
set -euo pipefail

# Activate your environment here, as in: source ~/mgemu-venv/bin/activate

# The second number of --task is the size of the whole array, even if you submit only a part of it again.
mgemu simulate --design "${1:?give the design}" --out "${2:?give the folder}" --measure \
    --task "$SLURM_ARRAY_TASK_ID" 8
