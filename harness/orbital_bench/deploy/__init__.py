"""Export to ONNX, and measure the artefact that ships."""
