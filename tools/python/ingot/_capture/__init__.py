"""From a module or a function to a graph."""
