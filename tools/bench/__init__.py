"""The model zoo and the benchmark. Not part of the installed package."""
