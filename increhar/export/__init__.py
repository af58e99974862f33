"""Export a model as one ONNX file. Writing the file requires torch; running it does not."""
