"""Tests Ingot on a GPU, and times it beside torch.compile. It needs no network and no package of
Ingot's: only the native program, NumPy, and for the models PyTorch with its ONNX exporter.
"""
