"""The machine's name, limits and memory."""

import functools
import os
import platform
import re
import subprocess
from pathlib import Path

from .paths import BUILD


@functools.cache
def processor() -> str:
    text = Path("/proc/cpuinfo").read_text()
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)", text, re.MULTILINE))
    if len(fields) < 3:
        return platform.machine()
    # A virtual machine's name for it may be only the brand.
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"


def cores() -> int:
    return len(os.sched_getaffinity(0))


def largest_cache_bytes() -> int:
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return 1024 * max((int(size.read_text().strip().removesuffix("K")) for size in sizes), default=0)


def _peak(program: str, threads: int, seconds: float, *more: str) -> float | None:
    path = BUILD / "bin" / program
    return (
        float(subprocess.check_output([path, str(threads), str(seconds), *more])) if path.exists() else None
    )


def peak_gflops(threads: int, precision: str = "f32") -> float | None:
    """None if `tools/dev bench` has not built the measuring program, or the CPU lacks the instruction."""
    return _peak("ingot_fma_peak", threads, 0.1, precision) or None


def peak_read_gbps(threads: int) -> float | None:
    return _peak("ingot_read_peak", threads, 0.5)


def read_into_page_cache(folder: Path) -> None:
    block = bytearray(2 << 20)
    for path in folder.glob("*"):
        with path.open("rb", buffering=0) as file:
            while file.readinto(block):
                pass


def resident_bytes() -> tuple[int, int]:
    """The process's resident memory, mapped files included: now, and at its highest."""
    sizes = dict(re.findall(r"^(VmRSS|VmHWM):\s*(\d+) kB", Path("/proc/self/status").read_text(), re.M))
    return 1024 * int(sizes["VmRSS"]), 1024 * int(sizes["VmHWM"])
