"""A small training job that goes on from its last checkpoint. It uses GPUs if there are any."""

import os
import time
from pathlib import Path

import torch
import torch.distributed as dist

STEPS, STEPS_PER_CHECKPOINT = 100_000, 10
CHECKPOINT = Path(f"checkpoint-{os.environ['SLURM_JOB_ID']}.pt")

has_gpus = torch.cuda.is_available()
device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if has_gpus else "cpu")
if has_gpus:
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if has_gpus else "gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 1).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

done = 0
if CHECKPOINT.exists():
    saved = torch.load(CHECKPOINT, map_location=device)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    done = saved["step"]

for step in range(done + 1, STEPS + 1):
    batch = torch.randn(32, 16, device=device)
    loss = (model(batch) - batch.sum(dim=1, keepdim=True)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    time.sleep(0.1)  # In place of a real model's work.
    if dist.get_rank() == 0:
        print(f"step {step} loss {loss.item():.4f}", flush=True)
        if step % STEPS_PER_CHECKPOINT == 0:
            # A crash in the middle of a write must not spoil the last checkpoint.
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
            torch.save(state, partial := CHECKPOINT.with_suffix(".partial"))
            partial.replace(CHECKPOINT)
