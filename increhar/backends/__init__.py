"""Run a model on clips and streams, with PyTorch for a registry version or ONNX Runtime for an exported file."""
