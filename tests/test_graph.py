"""One forward pass, three runners: what JAX computes, NumPy and onnxruntime compute too."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from jax import lax

from policygrad import BadInput, runtime
from policygrad.inference import numpy_ops, onnx_ops
from policygrad.inference.interpreter import Interpreter
from policygrad.jax_to_graph.tracer import trace

KEY = jax.random.key(0)
TABLE = np.arange(24, dtype=np.float32).reshape(6, 4)


def layer(kind, *arguments, **options):
    """For the batch, with weights that are constants of the graph."""
    with jax.ensure_compile_time_eval():
        return jax.vmap(kind(*arguments, **options))


def gru_over_a_window(key):
    cell = eqx.nn.GRUCell(6, 5, key=key)
    return lambda rows: lax.scan(lambda hidden, row: (cell(row, hidden), hidden), jnp.zeros(5), rows)[1]


def index_of(x):
    return x[:, 0].argmax(axis=1)


def whole(x, scale):
    return (scale * x).astype(jnp.int32)


def real(x):
    return x.astype(jnp.float32)


# Each takes `[batch, 4, 6]`. The first names are the operations of a stored graph.
FUNCTIONS = {
    "add": lambda x: x + x[:, :1],
    "sub": lambda x: 1 - x,
    "mul": lambda x: x * TABLE.T,
    "div": lambda x: x / (2 + x * x),
    "quotient": lambda x: real(whole(x, 20) // whole(x[:, ::-1], 2) + 100 * lax.div(whole(x, 20), 3)),
    "rem": lambda x: whole(x, 20) % whole(x[:, ::-1], 2) + x % -0.75,
    "pow": lambda x: (1 + x * x) ** 0.3,
    "max": jax.nn.relu,
    "min": lambda x: jnp.clip(x, -0.5, 0.5),
    "neg": lambda x: -x,
    "abs": abs,
    "sign": jnp.sign,
    "floor": jnp.floor,
    "round": lambda x: jnp.round(jnp.ceil(4 * x) / 2) + 10 * lax.round(jnp.ceil(4 * x) / 2),
    "sqrt": lambda x: lax.rsqrt(1 + x**2),
    "exp": jnp.exp,
    "expm1": lambda x: jax.nn.elu(x) + 1e6 * jnp.expm1(1e-6 * x),
    "log": lambda x: jnp.log2(1 + x * x),
    "log1p": lambda x: jax.nn.softplus(x) + 1e6 * jnp.log1p(1e-6 * x),
    "sin": jnp.sin,
    "cos": jnp.cos,
    "tanh": jax.nn.gelu,
    "logistic": lambda x: jax.nn.silu(100 * x),
    "erf": lambda x: jax.nn.gelu(x, approximate=False),
    "eq": lambda x: jax.nn.one_hot(index_of(x), 6),
    "lt": lambda x: 1.0 * (x > 0),
    "le": jax.nn.leaky_relu,
    "and": lambda x: 1.0 * ((x > 0) & (x < 1)).all(axis=1),
    "or": lambda x: 1.0 * ((x > 1) | (x < -1)).any(axis=2),
    "not": lambda x: 1.0 * (jnp.floor(x) != 0),
    "bit_and": lambda x: real(jnp.stack([whole(x, 50) & 6, whole(x, 50) | -7, ~whole(x, 50)], axis=1)),
    "exclusive or": lambda x: real(whole(x, 50) ^ 5) + ((x > 0) ^ (x < 1)),
    "where": lambda x: jnp.where(TABLE.T > 9, x, -1),
    "cast": lambda x: (3 * x).astype(jnp.int32).astype(jnp.float32),
    "narrow": lambda x: real(whole(x, 300).astype(jnp.uint8) + 200) + real(whole(x, 300).astype(jnp.int8) * 3),
    "a hash in uint32": lambda x: real(whole(x, 50).astype(jnp.uint32) * np.uint32(2654435761) % 97),
    "floats beyond an integer's range": lambda x: real(whole(x, 3e9) % 1000) + (200 * x).astype(jnp.uint8),
    "NaN as an integer": lambda x: real(whole(jnp.where(x > 0, x, np.nan), 3)),
    "half precision": lambda x: real(x.astype(jnp.bfloat16)) + real(x.astype(jnp.float16)),
    "whole powers and mixed types": lambda x: (1 + x * x) ** jnp.arange(6) + whole(x, 3) ** 0,
    "flags as numbers": lambda x: real(jnp.where(x > 1, x < 2, x < 0).max(axis=1) + (x > 0).argmax(axis=1)),
    "matmul": lambda x: x[:, 0] @ TABLE,
    "einsum": lambda x: jnp.einsum("bik,bjk->bij", x, x),
    "reshape": lambda x: x.reshape(-1, 3).reshape(-1, 8, 3),
    "reshape by columns": jax.vmap(lambda x: x.flatten("F")),
    "a broadcast that swaps axes": jax.vmap(lambda x: lax.broadcast_in_dim(x, (6, 2, 4), (2, 0))),
    "transpose": lambda x: x.transpose(0, 2, 1),
    "expand": lambda x: jnp.concatenate([x, jnp.ones_like(x)], axis=1),
    "concat": lambda x: jnp.stack([x, jnp.tile(x[:, :2], (1, 2, 1))], axis=2),
    "slice": lambda x: jnp.split(lax.slice_in_dim(x, 1, 5, 2, axis=2), 2, axis=1)[1],
    "indexing": lambda x: (
        x[:, 1:3, -1] + x[:, -2:, 0] + x[:, ::2, 1] + x[:, np.array([3, 0]), 2] + x[:, ::-1][:, :2, 3]
    ),
    "pad": lambda x: jnp.pad(x, [(0, 0), (1, 2), (0, 1)], constant_values=7),
    "take": lambda x: jnp.asarray(TABLE)[index_of(x)] + jnp.flip(x, axis=1)[:, :, 0],
    "a clamped slice": jax.vmap(lambda x: lax.dynamic_slice(x, (3, 5), (2, 3))),
    "a slice at a computed place": jax.vmap(lambda x: lax.dynamic_slice(x, whole(x[0, :2], 4), (2, 3))),
    "clamped rows": lambda x: jnp.asarray(TABLE)[whole(x[:, 0], 8)],
    "clipped rows": lambda x: jnp.take(TABLE, whole(x[:, 0], 8), axis=0, mode="clip"),
    "filled rows": lambda x: jnp.take(TABLE, whole(x[:, 0], 8), axis=0, fill_value=-5),
    "filled elements": jax.vmap(lambda x: x.at[np.array([0, 9]), np.array([1, 2])].get(mode="fill", fill_value=7)),
    "elements at computed places": jax.vmap(lambda x: x[whole(x[0], 3), whole(x[1], 5)]),
    "edge padding": jax.vmap(lambda x: jnp.pad(x, [(1, 0), (0, 2)], "edge")),
    "a scan in reverse": jax.vmap(lambda x: lax.scan(lambda h, row: (h * x[0] + row, h), x[1], x, reverse=True)[1]),
    "a step that no output needs": lambda x: (jnp.sort(x), x + 1)[1],
    "reduce_sum": lambda x: x.var(axis=(1, 2))[:, None],
    "reduce_max": lambda x: jax.nn.softmax(x, axis=1),
    "reduce_min": lambda x: x.min(axis=2),
    "argmax": lambda x: 1.0 * x.argmax(axis=1),
    "cumsum": lambda x: x.cumsum(axis=2),
    "conv": lambda x: layer(eqx.nn.Conv1d, 4, 6, 2, stride=2, padding=1, dilation=2, groups=2, key=KEY)(x),
    "max_pool": lambda x: layer(eqx.nn.MaxPool2d, 2, 2, padding=1)(x[:, None]),
    "mean_pool": lambda x: layer(eqx.nn.AvgPool1d, 3, 2)(x),
    "Equinox MLP": lambda x: layer(eqx.nn.MLP, 6, 3, 8, 2, key=KEY)(x[:, 0]),
    "Equinox Conv2d": lambda x: layer(eqx.nn.Conv2d, 1, 3, 3, padding="SAME", key=KEY)(x[:, None]),
    "Equinox LayerNorm": lambda x: layer(eqx.nn.LayerNorm, (4, 6))(x),
    "Equinox GroupNorm": lambda x: layer(eqx.nn.GroupNorm, 2, 4)(x),
    "Equinox AdaptiveAvgPool": lambda x: layer(eqx.nn.AdaptiveAvgPool1d, 2)(x),
    "Equinox attention": lambda x: layer(eqx.nn.MultiheadAttention, 2, 6, key=KEY)(x, x, x),
    "Equinox Embedding": lambda x: layer(eqx.nn.Embedding, 6, 3, key=KEY)(index_of(x)),
    "Equinox GRU over a window": lambda x: layer(gru_over_a_window, KEY)(x),
}


def in_onnxruntime(graph, x):
    model = onnx_ops.Model()
    outputs = model.inline(Interpreter(graph).folded({}), {"x": model.input("x", np.float32, x.shape[1:])})
    model.output("y", model.reshape(outputs["y"], [len(x), -1]), np.float32, [None])
    return onnxruntime.InferenceSession(model.to_bytes()).run(["y"], {"x": x})[0]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_jax_numpy_and_onnxruntime_agree(name):
    function = FUNCTIONS[name]
    graph = trace(lambda _, inputs: {"y": function(inputs["x"])}, {}, {"x": np.zeros((4, 6), np.float32)})
    assert name not in numpy_ops.OPS or name in {op.kind for op in graph.ops}
    x = np.random.default_rng(0).normal(size=(5, 4, 6)).astype(np.float32)
    expected = np.asarray(runtime.jit(function)(x))
    for batch in (5, 1):
        ours = Interpreter(graph).bind({})({"x": x[:batch]})["y"]
        assert ours.dtype == np.float32
        np.testing.assert_allclose(ours, expected[:batch], rtol=2e-5, atol=2e-6)
        exported = in_onnxruntime(graph, x[:batch])
        np.testing.assert_allclose(exported, expected[:batch].reshape(batch, -1), rtol=2e-5, atol=2e-6)


def test_every_operation_has_both_forms_and_a_test():
    assert numpy_ops.OPS.keys() == onnx_ops.OPS.keys() <= FUNCTIONS.keys()


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (jnp.sort, "JAX's sort"),
        (lambda x: jnp.searchsorted(np.arange(3.0), x), "JAX's le_to"),
        (lambda x: lax.reduce_or(whole(x, 9), [1]), "reduce_or of whole numbers"),
        (lambda x: real(x.astype(jnp.float8_e4m3fn)), "float8_e4m3fn"),
        (lambda x: x * jax.random.bernoulli(KEY), "dropout"),
        (lambda x: lax.rev_p.bind(x, dimensions=(1,), newly_added=2), "parameter newly_added"),
    ],
)
def test_what_cannot_be_stored_is_named(function, words, monkeypatch):
    monkeypatch.setattr(lax.rev_p, "abstract_eval", lambda x, **_: (x, frozenset()))  # as a later JAX might have it
    with pytest.raises(BadInput, match=words):
        trace(lambda _, inputs: {"y": function(inputs["x"])}, {}, {"x": np.zeros(3, np.float32)})
