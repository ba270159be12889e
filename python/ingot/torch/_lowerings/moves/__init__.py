"""Operators that put elements in other places."""
