"""The logic of a stream, written once: NumPy runs it for a registry, and ONNX Script compiles it for an export."""
