"""One of two ranks for test_distributed.py. Its arguments are the rank and a file where the ranks meet."""

import copy
import sys
import warnings

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

dist.init_process_group("gloo", init_method=f"file://{sys.argv[2]}", rank=int(sys.argv[1]), world_size=2)
torch.manual_seed(0)
whole = nn.Sequential(
    *(nn.Linear(16, 64), nn.GELU(), nn.Linear(64, 16)), *(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 8))
)
plan = {"0": ColwiseParallel(), "2": RowwiseParallel(), "3": ColwiseParallel(), "5": RowwiseParallel()}
sharded = parallelize_module(copy.deepcopy(whole), init_device_mesh("cpu", (2,)), plan)
assert isinstance(sharded[0].weight, DTensor) and sharded[0].weight.to_local().shape == (32, 16)

warnings.filterwarnings("error", "Ingot")
compiled = torch.compile(sharded, backend="ingot", fullgraph=True)
with torch.no_grad():
    for rows in (4, 7, 9):
        x = torch.randn(rows, 16)
        torch.testing.assert_close(compiled(x) + 0, whole(x))
    with torch.profiler.profile() as profile:
        compiled(x) + 0
ran = [event.name for event in profile.events()]
assert ran.count("gloo:all_reduce") == 2, ran
assert not {"aten::mm", "aten::addmm", "aten::linear", "aten::gelu", "aten::relu"} & set(ran), ran
dist.destroy_process_group()
