#!/bin/bash
# sbatch [--nodes N ...] launch/pretrain.slurm --data CORPUS --model MODEL --out RUN ...
# One task a GPU. Shortly before its time limit the job saves and queues itself again.
#SBATCH --job-name=relspace
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --signal=USR1@180
#SBATCH --open-mode=append

MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
export MASTER_ADDR MASTER_PORT=$((20000 + SLURM_JOB_ID % 10000))
if [ "${SLURM_JOB_NUM_NODES:-0}" -eq 1 ]; then
    MASTER_ADDR=127.0.0.1
fi

# Slurm starts the ranks itself: the deepspeed launcher would die of the warning signal.
# Tasks are not bound to cores, because a node's first rank starts the samplers for all of them.
srun --wait=60 --cpu-bind=none --distribution=block bash -c \
    'RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID WORLD_SIZE=$SLURM_NTASKS exec relspace pretrain "$@"' \
    relspace "$@"
status=$?

# A job that was stopped before it made a step ends with 1, or it could be queued for ever.
stopped_and_saved=75
if [ "$status" -eq "$stopped_and_saved" ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
