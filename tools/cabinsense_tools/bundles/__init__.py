"""Writing bundles: their files, their ONNX heads and their cards."""
