"""Comparing compiled code with eager PyTorch."""
