"""Each kind of environment behind the one `VectorEnv` interface, a file each."""
