"""Where the tests find the examples and the docs."""

from pathlib import Path

ROOT = Path(__file__).parents[3]
