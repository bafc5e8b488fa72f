"""Stored pickles, such as those in Pydra's cache, name these modules."""

import sys

from ._serve import engines, model, ports, results, subclasses

for module in (engines, model, ports, results, subclasses):
    sys.modules[module.__name__.replace("._serve.", "._")] = module
