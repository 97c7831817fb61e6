"""From an algorithm and its agent to a `Policy` that needs no JAX, and the checks that the two agree."""
