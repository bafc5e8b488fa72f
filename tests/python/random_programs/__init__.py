"""Seeded programs of views, writes and arithmetic, run in PyTorch as they are made and written as graph text.

A value that later steps use is one that every engine must get exactly. One that depends on the order of a sum
is only a result, with a bound on its error.
"""

from .drawing import draw_program
from .text import graph_text, write_graph

__all__ = ["draw_program", "graph_text", "write_graph"]
