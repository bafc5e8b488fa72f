"""From FX graphs to the compiler, and from there to a model."""
