"""Exports a policy as an ONNX file."""
