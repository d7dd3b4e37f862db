"""A fitted model's whole decision as one ONNX graph."""

from steelyard.export.exporting import to_onnx

__all__ = ["to_onnx"]
