"""User-defined operators (docs/custom-operators.md)."""
