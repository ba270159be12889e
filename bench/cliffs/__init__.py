"""Generates realistic ONNX graphs, times each beside ONNX Runtime, and lists the worst."""
