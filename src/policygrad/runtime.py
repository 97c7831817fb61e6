"""How programs are compiled: the XLA options, the thread count and the cache between runs."""

import functools
import os
from collections.abc import Callable
from typing import Any

import jax
import platformdirs

CACHE_BYTES = 512 * 2**20
CPU_OPTIONS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}


@functools.cache
def platform() -> str:
    """Start JAX, unless the user's program already has, and name the kind of device that it runs on."""
    if jax.config.jax_compilation_cache_dir is None:
        cache = os.environ.get("POLICYGRAD_CACHE") or platformdirs.user_cache_dir("policygrad")
        jax.config.update("jax_compilation_cache_dir", cache)
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    # Small networks run faster on one thread, and their sums then do not depend on the number of cores.
    os.environ.setdefault("PJRT_NPROC", "1")
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return jax.default_backend()


def jit(function: Callable[..., Any]) -> Any:
    return jax.jit(function, compiler_options=CPU_OPTIONS if platform() == "cpu" else None)
