"""Networks, distributions, normalisers and space codecs. The same code runs on NumPy and on JAX."""
