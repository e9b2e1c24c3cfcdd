#!/bin/bash
# Trains on several GPUs, and goes back into the queue at each time limit until the run is complete.
# With tf_gen's environment active:
#
#     sbatch examples/train.sbatch train_glow --preset cifar10 --run_dir "$SCRATCH/glow"
#
# Options given to sbatch, before the file's name, overrule those below.

#SBATCH --job-name=tf_gen
#SBATCH --nodes=2
# Each task takes one GPU for itself, but must see the node's others, or NCCL cannot reach them directly.
# So the GPUs are asked for by node and not by task.
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=4G
#SBATCH --time=24:00:00
# The signal must leave time for a step, a save, and any evaluation that is under way.
#SBATCH --signal=TERM@300
#SBATCH --requeue
#SBATCH --open-mode=append

: "${1:?Give a trainer and its flags after the name of this file.}"
STOPPED_AFTER_SAVING=75

# Horovod sums the gradients with NCCL, where the default under srun, mpi4py, would sum them on the host.
# Some versions of srun do not inherit --cpus-per-task. A site's own --kill-on-bad-exit would kill rank 0 as it saves.
srun --mpi="${SLURM_MPI_TYPE:-pmix}" --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 "$@" --cluster horovod
status=$?

if [ "$status" -eq "$STOPPED_AFTER_SAVING" ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
