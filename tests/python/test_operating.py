"""What a team needs of artifacts: notes, sizes, partial weights, adapters and locked-down hosts."""

import copy
import json
import os
import subprocess
import sys

import peft
import pytest
import torch
from torch import nn
from torch.export import Dim

import harness
import ingot
import small_transformers

NOTES = {"labels": "cat,dog,émeu", "mean": '{"a": 1}\n'}


def network():
    torch.manual_seed(0)
    layers = [
        nn.Conv2d(3, 8, 3),
        nn.BatchNorm2d(8),
        nn.Flatten(),
        nn.Linear(32, 40),
        nn.ReLU(),
        nn.Linear(40, 3),
    ]
    return nn.Sequential(*layers).eval().requires_grad_(False)


def inspect(*arguments):
    return json.loads(harness.ingot("inspect", *arguments, "--json").stdout)


def test_an_artifact_says_what_it_is(tmp_path):
    module, x = nn.Linear(2, 3), torch.ones(1, 2)
    model = ingot.compile(module, x, metadata=NOTES, quantize="int8")
    model.save(path := tmp_path / "m.ingot")
    assert ingot.load(path).metadata == inspect(path)["metadata"] == NOTES
    assert model.provenance == inspect(path)["provenance"]
    assert (model.provenance["torch_version"], model.provenance["options"]) == (
        torch.__version__,
        "--quantize int8",
    )
    assert ingot.digest(
        ingot.compile(module, x, metadata=NOTES, quantize="int8", compile_cache=False)
    ) == ingot.digest(model)
    assert ingot.compile(module, x, quantize="int8").metadata == {}
    assert ingot.compile(module, x).provenance["source_digest"] == model.provenance["source_digest"]
    assert ingot.compile(nn.Linear(2, 3), x).provenance["source_digest"] != model.provenance["source_digest"]
    printed = subprocess.check_output([harness.ROOT / "build/bin/embed_c", path], input="1 1", text=True)
    assert printed.splitlines()[-1] == "label " + NOTES["labels"].split(",")[model(x).argmax()]
    for wrong, cause in (({"a": 1}, "strings"), ({"a": "\0"}, "NUL"), ({"": ""}, "empty")):
        with pytest.raises(ingot.Error, match=cause):
            ingot.compile(module, x, metadata=wrong)


def test_the_extra_files_of_a_pt2_become_metadata(tmp_path):
    path = tmp_path / "m.pt2"
    torch.export.save(harness.export(nn.Linear(2, 3), torch.ones(1, 2)), path, extra_files=NOTES)
    harness.ingot("opt", path, "-o", tmp_path / "opt.pt2")
    harness.ingot("compile", tmp_path / "opt.pt2", "--metadata", "mean=a=b,c", "--metadata", "revision=")
    assert inspect(tmp_path / "opt.ingot")["metadata"] == NOTES | {"mean": "a=b,c", "revision": ""}
    assert ingot.compile(path).metadata == NOTES
    assert "KEY=VALUE" in harness.ingot("compile", path, "--metadata", "labels", status=2).stderr


def test_sizes_keep_their_names(tmp_path):
    batch, half = Dim("batch"), Dim("half")
    model = ingot.compile(
        lambda x, y: (x @ x.T).softmax(1) @ y,
        torch.ones(3, 8),
        torch.ones(3, 5),
        dynamic_shapes=({0: batch, 1: 2 * half}, {0: batch}),
    )
    assert model.inputs[0].shape == ("batch", "2*half")
    with pytest.raises(ingot.Error, match="must be batch = 3"):
        model(torch.ones(3, 8), torch.ones(4, 5))
    model.save(path := tmp_path / "m.ingot")
    (memory,) = inspect(path, "--sizes", "batch=100,half=6")["memory"]
    assert (memory["input_bytes"], memory["output_bytes"]) == (100 * 17 * 4, 100 * 5 * 4)
    assert memory["arena_bytes"] >= 100 * 100 * 4
    assert "batch, half" in harness.ingot("inspect", path, "--sizes", "batch=3", status=1).stderr


def test_a_guard_is_shown_as_a_condition(tmp_path):
    def add(x):
        torch._check(x.shape[0] <= x.shape[1])
        return x + 1

    model = ingot.compile(add, torch.ones(3, 8), dynamic_shapes=({0: Dim.DYNAMIC, 1: Dim.DYNAMIC},))
    model.save(tmp_path / "m.ingot")
    conditions = inspect(tmp_path / "m.ingot")["entries"][0]["conditions"]
    rows, columns = model.inputs[0].shape
    assert all(eval(each, {rows: 3, columns: 3}) for each in conditions)
    assert not all(eval(each, {rows: 4, columns: 3}) for each in conditions)


@pytest.mark.parametrize("precision", ["f32", "bf16"])
def test_each_weight_can_be_replaced_alone(precision, tmp_path):
    module, x = network(), torch.randn(2, 3, 4, 4)
    bare = ingot.compile(module, x, external_weights=True, precision=precision)
    weights = dict(module.state_dict())
    bare.with_weights(weights).save(tmp_path / "m.ingot")
    first = model = ingot.load(tmp_path / "m.ingot")
    before = first(x)
    for name in [port.name for port in model.external_weights]:
        weights[name] = torch.rand_like(weights[name])
        model = model.with_weights({name: weights[name]})
        assert torch.equal(model(x), bare.with_weights(weights)(x))
    assert torch.equal(first(x), before)


def test_wrong_names_are_refused_with_the_cause():
    module = network()
    bare = ingot.compile(module, torch.randn(2, 3, 4, 4), external_weights=True)
    model = bare.with_weights(module.state_dict())
    for either in (bare, model):
        with pytest.raises(ingot.Error, match=r"remove the prefix 'module\.'"):
            either.with_weights({f"module.{name}": value for name, value in module.state_dict().items()})
    with pytest.raises(ingot.Error, match=r"none named 'head\.weight'"):
        model.with_weights({"head.weight": torch.ones(3, 40)})
    with pytest.raises(ingot.Error, match="is missing"):
        bare.with_weights({"5.bias": torch.ones(3)})


def test_variants_share_what_they_have_in_common():
    def resident_bytes():
        with open("/proc/self/statm") as status:  # noqa: PTH123
            return int(status.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    module = nn.Sequential(nn.Linear(4096, 4096), nn.Linear(4096, 16)).requires_grad_(False)
    model = ingot.compile(module, torch.ones(1, 4096), external_weights=True).with_weights(
        module.state_dict()
    )
    before = resident_bytes()
    variants = [model.with_weights({"1.weight": torch.randn(16, 4096)}) for _ in range(5)]
    assert len(variants) == 5 and resident_bytes() - before < module[0].weight.nbytes / 2


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        (
            "bert",
            {"target_modules": ["query", "value", "word_embeddings"], "task_type": "SEQ_CLS", "bias": "all"},
        ),
        ("bert", {"target_modules": ["dense"], "use_dora": True, "rank_pattern": {"pooler.dense": 2}}),
        (
            "gpt2",
            {
                "target_modules": ["c_attn"],
                "fan_in_fan_out": True,
                "use_rslora": True,
                "alpha_pattern": {"1.attn.c_attn": 1},
            },
        ),
    ],
)
def test_a_lora_adapter_gives_pefts_results(name, settings, tmp_path):
    module, tokens = small_transformers.save(name, tmp_path), torch.randint(3, 100, (2, 9))
    module.config.use_cache = False
    model = ingot.compile(module, tokens, external_weights=True).with_weights(module.state_dict())
    adapted = peft.get_peft_model(
        copy.deepcopy(module), peft.LoraConfig(r=4, lora_alpha=6, **settings)
    ).eval()
    with torch.no_grad():
        for weight in (each for each in adapted.parameters() if each.requires_grad):
            weight.add_(torch.randn_like(weight) / 5)
        adapted.save_pretrained(tmp_path / "adapter")
        expected = adapted(input_ids=tokens).logits
    assert not torch.allclose(model(tokens).logits, expected, atol=1e-2)
    torch.testing.assert_close(
        model.with_adapter(tmp_path / "adapter")(tokens).logits, expected, rtol=1e-4, atol=1e-4
    )
    with pytest.raises(ingot.Error, match="external_weights=True"):
        ingot.compile(module, tokens).with_adapter(tmp_path / "adapter")


def test_python_compiles_for_a_processor_that_it_cannot_run(tmp_path):
    cpu = "neoverse-n1" if os.uname().machine == "x86_64" else "x86-64-v3"
    model = ingot.compile(nn.Linear(2, 3), torch.ones(1, 2), cpus=[cpu], metadata=NOTES)
    model.save(tmp_path / "m.ingot")
    assert inspect(tmp_path / "m.ingot")["variants"][0]["cpu"] == cpu and model.metadata == NOTES
    with pytest.raises(ingot.Error, match=f"cannot run .* --cpu {cpu}"):
        model(torch.ones(1, 2))


# Stands in for a host's policy, inside one test process: the calls that would make new code fail.
FORBIDDING = """
#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
int mprotect(void* start, size_t size, int rights) {
  return rights & PROT_EXEC ? (errno = EPERM, -1) : syscall(SYS_mprotect, start, size, rights);
}
int memfd_create(const char* name, unsigned flags) {
  return getenv("NO_MEMFD") ? (errno = EPERM, -1) : syscall(SYS_memfd_create, name, flags);
}
"""
LINKED = """
#include "m.h"
int main(void) {
  ingot_program* program;
  ingot_context* context;
  float x[] = {1, 2};
  ingot_tensor input = {x, INGOT_F32, 1, (int64_t[]){2}}, out;
  if (ingot_load_m(&program, 0, 0) || ingot_context_create(program, &context)) return 1;
  if (ingot_bind_input(context, 0, &input) || ingot_run(context)) return 1;
  if (ingot_get_output(context, 0, &out)) return 1;
  return ((float*)out.data)[1] != 6;
}
"""


def test_a_host_that_forbids_executable_memory(tmp_path):
    def run(*command, **environment):
        return subprocess.run(
            command,
            cwd=tmp_path,
            env=os.environ | environment,
            input="1 2",
            text=True,
            capture_output=True,
            check=False,
        )

    (tmp_path / "policy.c").write_text(FORBIDDING)
    (tmp_path / "main.c").write_text(LINKED)
    path = harness.save(harness.export(lambda x: x * 3, torch.ones(2)), tmp_path / "m.pt2")
    harness.ingot("compile", path)
    harness.ingot("compile", path, "--emit", "static")
    assert run("cc", "-shared", "-fPIC", "policy.c", "-o", "policy.so").returncode == 0
    assert run("cc", "main.c", "libm.a", "-lstdc++", "-lm", "-o", "linked").returncode == 0
    policy, loader = {"LD_PRELOAD": str(tmp_path / "policy.so")}, harness.ROOT / "build/bin/embed_c"
    assert run(loader, "m.ingot", **policy).stdout == "out 3 6\n"
    assert "--emit static" in run(loader, "m.ingot", **policy, NO_MEMFD="1").stderr
    assert run("./linked", **policy, NO_MEMFD="1").returncode == 0


def test_a_missing_library_names_its_extra():
    program = "import sys; sys.modules['torch'] = None; import ingot; ingot.compile(lambda x: x, 1)"
    assert (
        "ingot[torch]"
        in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False).stderr
    )
