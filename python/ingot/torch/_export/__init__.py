"""Compiles a program of `torch.export` whole. There is no PyTorch to fall back on."""

from ingot.torch._export.program import compile_program

__all__ = ["compile_program"]
