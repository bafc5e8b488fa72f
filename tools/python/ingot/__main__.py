"""python -m ingot: says where the runtime's files for C and C++ are installed."""

import argparse
import shlex
from pathlib import Path


def main() -> None:
    prefix = Path(__file__).absolute().parent
    answers: dict[str, list[object]] = {
        "prefix": [prefix],
        "cmake-dir": [prefix / "lib/cmake/Ingot"],
        "pkg-config-dir": [prefix / "lib/pkgconfig"],
        "cflags": [f"-I{prefix / 'include'}"],
        "libs": [f"-L{prefix / 'lib'}", f"-Wl,-rpath,{prefix / 'lib'}", "-lingot_runtime"],
    }
    parser = argparse.ArgumentParser("python -m ingot", description=__doc__.partition(": ")[2])
    for name in answers:
        parser.add_argument(f"--{name}", dest="asked", action="append_const", const=name)
    if not (asked := parser.parse_args().asked):
        parser.error("give at least one option")
    if not (prefix / "include").is_dir():
        parser.exit(1, "error: this package was not installed from a wheel; use `cmake --install build`\n")
    words = [str(word) for name in asked for word in answers[name]]
    print(shlex.join(words) if {"cflags", "libs"} & set(asked) else " ".join(words))


if __name__ == "__main__":
    main()
