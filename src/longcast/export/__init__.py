"""A fitted network as an ONNX file."""
