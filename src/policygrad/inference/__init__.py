"""A stored policy: its graph of operations, run by NumPy or written as ONNX. Nothing here imports JAX."""
