"""Helps to test models."""
