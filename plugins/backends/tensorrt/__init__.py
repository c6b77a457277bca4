"""NVIDIA TensorRT, through its Python API."""
