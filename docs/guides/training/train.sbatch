#!/bin/bash
#SBATCH --comment=rackctl
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive

[ -r /etc/rackctl/flight-recorder.sh ] && . /etc/rackctl/flight-recorder.sh
FIRST_NODE=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
export FIRST_NODE

srun --label --kill-on-bad-exit=1 bash -c 'exec torchrun --nnodes "$SLURM_NNODES" --node_rank "$SLURM_NODEID" \
  --nproc_per_node "${RANKS_PER_NODE:-8}" --master_addr "$FIRST_NODE" --master_port 29500 train.py'
