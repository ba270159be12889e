"""Operators over the neighbours of each pixel."""
