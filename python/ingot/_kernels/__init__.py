"""Kernels that are written in Python, and the reader of their source."""
