"""Operators on whole matrices."""
