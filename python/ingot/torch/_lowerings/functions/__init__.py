"""Functions of single numbers that take more than one primitive."""
