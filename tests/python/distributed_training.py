"""Trains on two gloo processes with kilnn, and checks their gradients against one plain process."""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn

import kilnn.torch

WORLD = 2


def gradients_of_three_steps(wrap, share):
    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 3), nn.GroupNorm(2, 8), nn.GELU(), nn.AvgPool2d(2), nn.Flatten()),
        nn.Linear(72, 4),
    )
    trained, optimizer = wrap(model), torch.optim.SGD(model.parameters(), lr=0.1)
    gradients = []
    for _ in range(3):
        x, labels = torch.randn(8, 3, 8, 8), torch.randint(4, (8,))
        optimizer.zero_grad()
        nn.functional.cross_entropy(trained(x[share]), labels[share]).backward()
        gradients += [p.grad.clone() for p in model.parameters()]
        optimizer.step()
    return gradients


def work(rank, store, expected):
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=WORLD)
    kilnn.torch.enable()
    actual = gradients_of_three_steps(nn.parallel.DistributedDataParallel, slice(rank, None, WORLD))
    torch.testing.assert_close(actual, expected)
    assert kilnn.torch.stats()["convolution_backward"] == {"kilnn": 3, "torch": 0}
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    torch.set_num_threads(1)
    plain = gradients_of_three_steps(lambda model: model, slice(None))
    torch.multiprocessing.start_processes(work, (sys.argv[1], plain), WORLD, start_method="fork")
