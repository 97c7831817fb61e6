"""How programs are compiled: the XLA options, the thread count and the cache between runs."""

import contextlib
import functools
import importlib.util
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import platformdirs

CACHE_BYTES = 512 * 2**20
# Wide vectors, and reductions left whole, each speed up an update on small layers. LLVM's third level gains nothing.
CPU_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 2,
    "xla_cpu_prefer_vector_width": 512,
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
}
# A rollout of few environments becomes one kernel, in place of twenty per step. `jit` cannot pass this option.
SMALL_LOOPS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=65536"
MOST_THREADS = 4
# Small networks run faster on one thread. This spelling tells our choice from a user's, also in a child process.
ONE_THREAD = "01"


def prepare() -> None:
    """Set what XLA reads once, as it starts. Call this before a user's code has the chance to start it."""
    os.environ.setdefault("PJRT_NPROC", ONE_THREAD)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # several runs may share a GPU
    flags = os.environ.get("XLA_FLAGS", "").strip()
    names_a_file = flags and not flags.startswith("--")
    if not names_a_file and "xla_backend_extra_options" not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} {SMALL_LOOPS}".strip()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def start_with_threads(count: int) -> None:
    """It has no effect once JAX has started, or where the user has set the number. Results do not depend on it."""
    if os.environ.get("PJRT_NPROC", ONE_THREAD) == ONE_THREAD:
        os.environ["PJRT_NPROC"] = str(min(count, MOST_THREADS))
        try:
            platform()
        finally:
            os.environ["PJRT_NPROC"] = ONE_THREAD


@functools.cache
def platform() -> str:
    """Start JAX, and name the kind of device that it runs on."""
    prepare()
    import jax

    # Handing a small program to another thread takes longer than running it. JAX reads this once, as it starts.
    with _configured({"jax_cpu_enable_async_dispatch": False}):
        return str(jax.default_backend())


def cache_folder() -> Path:
    return Path(os.environ.get("POLICYGRAD_CACHE") or platformdirs.user_cache_dir("policygrad"))


@contextlib.contextmanager
def caching() -> Iterator[None]:
    """What is compiled in here is kept in JAX's cache. A user's own, or their wish for none, is left as it is."""
    import jax
    from jax.experimental.compilation_cache import compilation_cache

    if jax.config.values["jax_compilation_cache_dir"] or not jax.config.values["jax_enable_compilation_cache"]:
        yield
        return
    options = {
        "jax_compilation_cache_dir": str(cache_folder()),
        "jax_compilation_cache_max_size": CACHE_BYTES,
        "jax_persistent_cache_min_compile_time_secs": 0.05,
    }
    compilation_cache.reset_cache()  # JAX remembers whether it has one
    try:
        with _configured(options):
            yield
    finally:
        compilation_cache.reset_cache()


def has_accelerator() -> bool:
    """Without a device plugin the answer is no, and JAX need not be imported."""
    return importlib.util.find_spec("jax_plugins") is not None and platform() != "cpu"


def matmul_precision() -> str | None:
    """The user's, or else full float32. On a recent GPU, JAX's default rounds factors to three digits."""
    import jax

    # A CPU uses full float32 anyway. Asking a later JAX for it there makes large layers 40% slower.
    ours = None if jax.__version_info__ >= (0, 11) and platform() == "cpu" else "highest"
    return jax.config.values["jax_default_matmul_precision"] or ours


@contextlib.contextmanager
def precisely() -> Iterator[None]:
    """What this thread traces or computes in here has `matmul_precision`, unless an operation names its own."""
    import jax

    with jax.default_matmul_precision(matmul_precision()):
        yield


def jit(function: Callable[..., Any]) -> Any:
    options = CPU_OPTIONS if platform() == "cpu" else None
    import jax

    return jax.jit(precisely()(function), compiler_options=options)


@contextlib.contextmanager
def _configured(options: dict[str, Any]) -> Iterator[None]:
    import jax

    before = {name: jax.config.values[name] for name in options}
    try:
        for name, value in options.items():
            jax.config.update(name, value)
        yield
    finally:
        for name, value in before.items():
            jax.config.update(name, value)
