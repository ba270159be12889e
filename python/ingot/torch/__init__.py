"""Ingot as a backend of `torch.compile`."""

from ingot.torch._backend import backend
from ingot.torch._fallbacks import Fallback, clear_fallbacks, fallbacks

__all__ = ["Fallback", "backend", "clear_fallbacks", "fallbacks"]
