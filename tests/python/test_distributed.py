"""torch.compile(backend="ingot") on two real gloo ranks."""

import os
import subprocess
import sys
from pathlib import Path

import ingot


def test_ingot_runs_the_local_compute_of_a_tensor_parallel_mlp_and_pytorch_the_collectives(tmp_path):
    # The ranks meet in a file, and gloo listens on 127.0.0.1 alone.
    environment = os.environ | {
        "MASTER_ADDR": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "PYTHONPATH": str(Path(ingot.__file__).parents[1]),
    }
    script = Path(__file__).with_name("tensor_parallel.py")
    ranks = [
        subprocess.Popen([sys.executable, script, rank, tmp_path / "meet"], env=environment) for rank in "01"
    ]
    try:
        assert [rank.wait(timeout=600) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
