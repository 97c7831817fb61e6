"""Turn a JAX function into the stored graph, which `inference` runs without JAX."""
