#!python
"""The `ingot` command of a wheel. Importing the package to find the program takes longer than most runs."""

import importlib.util
import os
import signal
import sys

package = importlib.util.find_spec("ingot")
assert package is not None and package.submodule_search_locations
os.environ.setdefault("INGOT_PYTHON", sys.executable)
# Python ignores it, and the program would inherit that.
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.execv(f"{package.submodule_search_locations[0]}/bin/ingot", ["ingot", *sys.argv[1:]])
