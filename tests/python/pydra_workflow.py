"""A user's script for test_pydra.py, under Pydra 0.25 or 1. Its arguments are a cache folder and addends."""

import json
import sys

import pydra
import torch

import ingot

cache = sys.argv[1]
tensors = [torch.tensor([[3, 4], [5, 6]]), torch.tensor([[0, 1], [1, 2]])]


def run(addend):
    def add(x: torch.Tensor) -> torch.Tensor:
        return x + addend

    model = ingot.compile(add, tensors[0], compile_cache=False)
    if hasattr(pydra, "Workflow"):
        workflow = pydra.Workflow("adding", input_spec=["x"], cache_dir=cache)
        workflow.add(pydra.mark.task(model)(name="add_two", x=workflow.lzin.x))
        workflow.set_output([("out", workflow.add_two.lzout.out)])
        workflow.split("x", x=tensors)
        with pydra.Submitter(plugin="cf", n_procs=2) as submitter:
            submitter(workflow)
        outputs = [result.output.out for result in workflow.result()]
    else:
        from pydra.compose import python, workflow

        @workflow.define
        def adding(task, x):
            return workflow.add(python.define(task)(x=x)).out

        outputs = adding(task=model).split(x=tensors)(cache_root=cache, worker="cf", n_procs=2).out

    assert all(type(output) is torch.Tensor for output in outputs)
    return [output.tolist() for output in outputs]


print(json.dumps([run(int(addend)) for addend in sys.argv[2:]]))
