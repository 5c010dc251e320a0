"""Compiled kernels: how they are built, cached, and called from NumPy and PyTensor."""
