"""JAX's functions, through their StableHLO, against JAX."""

import collections
import functools
import shlex
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import ingot
import ingot.jax
from bench.jax_models import MODELS, Draws, transformer


def assert_agree(ours, theirs, tolerance=1e-4):
    assert jax.tree.structure(ours) == jax.tree.structure(theirs)
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        bound = tolerance * np.abs(np.nan_to_num(b)).max(initial=0) if b.dtype.kind in "fc" else 0
        np.testing.assert_allclose(a, b, rtol=0, atol=bound)


@pytest.mark.parametrize("bake_weights", [True, False])
@pytest.mark.parametrize("name", MODELS)
def test_model(name, bake_weights):
    function, arguments, text = MODELS[name]().export(bake_weights)
    ours = ingot.compile(text)["main"](*jax.tree.leaves(arguments))
    assert_agree(jax.tree.leaves(ours), jax.tree.leaves(jax.jit(function)(*arguments)))


def test_one_transformer_serves_every_batch(tmp_path):
    function, _, text = transformer().export(bake_weights=True)
    ours = ingot.compile(text, dump_to=tmp_path)["main"]
    assert next(tmp_path.glob("*-attention.txt")).read_text().count("call softmax_product") == 4
    for batch in (1, 3, 5):
        ids = Draws().integers(1000, batch, 128)
        assert_agree(ours(ids), np.asarray(function(ids)))


def pool(x):
    return lax.reduce_window(x, -jnp.inf, lax.max, (3, 2), (2, 1), "SAME")


def convolve(x, w):
    return lax.conv_general_dilated(
        x.reshape(1, 2, 3, 8), w.reshape(4, 1, 3, 4), (1, 2), "SAME", feature_group_count=2
    )


def rnn(x, w):
    def step(h, row):
        h = jnp.tanh(h @ (w.T @ w) / 8 + row)
        return h, h * 2

    return lax.scan(step, x[0], x, reverse=True)


def halve(x):
    return lax.while_loop(lambda s: s[1].max() > 0.01, lambda s: (s[0] + 1, s[1] / 2), (0, x))


def positive_definite(x):
    return x @ x.T + jnp.eye(len(x))


def bits(kind):
    return lambda x, w: jax.random.bits(jax.random.key(x.argmax(), impl=kind), (3, 5))


WILD = np.int32([5, -1, 99, -99, 0])
FUNCTIONS = {
    "take_clamps": lambda x, w: jnp.take(x, WILD + (w[0, 0] > 9), 0, mode="clip"),
    "take_fills": lambda x, w: jnp.take(x, WILD + (w[0, 0] > 9), 0),
    "scatter_drops": lambda x, w: x.at[WILD + (w[0, 0] > 9)].add(w[:5]),
    "dynamic_slices": lambda x, w: lax.dynamic_update_slice(
        x, lax.dynamic_slice(w, (x.argmax(), 1), (2, 3)), (w.argmin(), -7)
    ),
    "pool_gradient": lambda x, w: jax.grad(lambda y: (pool(y) ** 2).sum())(x),
    "convolution_gradient": jax.grad(lambda x, w: (convolve(x, w) ** 2).sum(), (0, 1)),
    "scan": rnn,
    "scan_gradient": jax.grad(lambda x, w: rnn(x, w)[1].sum(), (0, 1)),
    "while": lambda x, w: halve(x),
    "switch": lambda x, w: lax.switch(x.argmax() % 3, [jnp.sin, jnp.abs, lambda y: y * w], x),
    "sort": lambda x, w: (jnp.sort(x, 0), jnp.argsort(w), lax.top_k(x, 3), jnp.median(w)),
    "running": lambda x, w: (jnp.cumsum(x, 1), lax.cummax(w, 0, reverse=True)),
    "fft": lambda x, w: (jnp.fft.fft2(x + 1j * w), jnp.fft.irfft(jnp.fft.rfft(x) * 1j)),
    "complex": lambda x, w: jnp.exp(x + 1j * w) @ jnp.sqrt(w + 1j * x).T.conj(),
    "cholesky": lambda x, w: jnp.linalg.cholesky(positive_definite(x)),
    "solve": lambda x, w: jax.scipy.linalg.cho_solve(
        jax.scipy.linalg.cho_factor(positive_definite(x)), w
    ),
    "special": lambda x, w: (jax.nn.gelu(x, False), jax.scipy.special.gammaln(jnp.abs(w))),
    "attention": lambda x, w: jax.nn.dot_product_attention(
        *(y.reshape(6, 2, 4) for y in (x, w, x * w)), is_causal=True
    ),
    "normal": lambda x, w: jax.random.normal(jax.random.key(x.argmax()), (4, 7)),
    "categorical": lambda x, w: jax.random.categorical(jax.random.key(w.argmax()), x),
    "threefry": bits("threefry2x32"),
    "generator": bits("rbg"),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(name):
    x, w = Draws().normal(2, 6, 8)
    assert_agree(ingot.jax.jit(FUNCTIONS[name])(x, w), jax.jit(FUNCTIONS[name])(x, w))


def test_generic_form_with_locations():
    x, w = Draws().normal(2, 6, 8)
    for name in ("scan_gradient", "convolution_gradient", "sort", "scatter_drops", "switch"):
        function = jax.jit(FUNCTIONS[name], keep_unused=True)
        module = function.lower(x, w).compiler_ir()
        text = module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True)
        ours = ingot.compile(text)["main"](x, w)
        assert_agree(jax.tree.leaves(ours), jax.tree.leaves(function(x, w)))


def test_assumptions_about_sizes_are_checked():
    like = jax.ShapeDtypeStruct(jax.export.symbolic_shape("2*n"), np.float32)
    exported = jax.export.export(jax.jit(lambda x: x.reshape(2, -1).sum(0)))(like)
    ours = ingot.compile(exported.mlir_module())["main"]
    assert ours(np.float32([1, 2, 3, 4])).tolist() == [4, 6]
    with pytest.raises(ingot.UserError, match="remainder"):
        ours(np.float32([1, 2, 3]))
    with pytest.raises(ingot.UserError, match=r"bytecode.*mlir_module"):
        ingot.compile(exported.mlir_module_serialized)


def test_custom_calls_take_a_batch_of_any_size():
    def f(x):
        return jnp.linalg.cholesky(x), *lax.top_k(x, 2)

    like = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 3, 3"), np.float32)
    text = jax.export.export(jax.jit(f))(like).mlir_module()
    x = np.stack([*map(positive_definite, Draws().normal(2, 3, 3))])
    assert_agree(ingot.compile(text)["main"](x), f(x))


def test_pytrees_keywords_numbers_and_keys():
    Pair = collections.namedtuple("Pair", "first second")

    def f(tree, unused, key, *, scale):
        key, other = jax.random.split(key)
        noise = jax.random.uniform(other, (2,))
        return {"pair": Pair(tree["a"][0] * scale, None), "noise": noise + tree["b"]}, key

    arguments = {"a": [np.arange(3.0)], "b": 2, "c": None}, jnp.ones(4), jax.random.key(1)
    (ours, key), (theirs, expected) = (
        x(f)(*arguments, scale=0.5) for x in (ingot.jax.jit, jax.jit)
    )
    assert_agree(ours, theirs)
    assert key == expected
    assert isinstance(ours["noise"], jax.Array)
    assert ingot.jax.jit(lambda: None)() is None


def test_each_signature_is_compiled_once():
    traced = []

    @functools.partial(ingot.jax.jit, static_argnames="power")
    def f(x, power=1):
        traced.append((x.shape, power))
        return x**power if power else -x

    assert f(np.float32([2]), 3) == f(np.float32([2]), 3) == 8
    assert f(np.float32([2]), power=0) == -2
    assert f(np.float32([2, 3]), 3).tolist() == [8, 27]
    assert traced == [((1,), 3), ((1,), 0), ((2,), 3)]
    assert f.compile(np.float32([1]), 3)["main"](np.float32([3])) == 27
    with pytest.raises(ingot.UserError, match="hashable"):
        f(1.0, [])
    with pytest.raises(ingot.UserError, match="can't be traced"):
        jax.grad(f)(1.0)


@pytest.mark.parametrize(
    "setting",
    [
        lambda: jax.threefry_partitionable(False),
        lambda: jax.enable_x64(True),
        lambda: jax.default_matmul_precision("highest"),
        lambda: jax.numpy_rank_promotion("warn"),
    ],
)
def test_each_state_of_the_settings_is_traced_once(setting):
    traces = []

    def f(key, x):
        traces.append(x)
        return jax.random.bits(key, (3,)), x / 3

    ours, arguments = ingot.jax.jit(f), (jax.random.key(0), np.float64(1))
    for _ in range(2):
        plain = ours(*arguments)
        with setting():
            changed = ours(*arguments)
    assert len(traces) == 2
    assert_agree(plain, jax.jit(f)(*arguments))
    with setting():
        assert_agree(changed, jax.jit(f)(*arguments))


def test_settings_for_debugging():
    with jax.disable_jit():
        assert ingot.jax.jit(lambda x: 1 if x > 0 else 2)(jnp.ones(())) == 1
    with jax.debug_nans(), pytest.raises(FloatingPointError):
        ingot.jax.jit(jnp.log)(-1.0)


def test_weak_types_and_tangents_of_integers_are_kept():
    def f(rate, x):
        return rate * 2, x * rate, 3, jax.grad(lambda n: 1.0 * n, allow_int=True)(1)

    ours, half = ingot.jax.jit(f), jnp.ones(2, jnp.bfloat16)
    for rate in 0.5, 2, True, np.float32(0.5), jnp.asarray(0.5), jnp.float32(0.5):
        for a, b in zip(ours(rate, half), jax.jit(f)(rate, half), strict=True):
            assert jax.typeof(a) == jax.typeof(b)
            assert a.tobytes() == b.tobytes()


def test_static_arguments_are_found_as_in_jax():
    def f(*values, count=1):
        return jnp.zeros(values[-1] * count) + values[1]

    ours = ingot.jax.jit(f, static_argnums=-1, static_argnames="count", donate_argnums=0)
    assert ours(1.0, np.float32([7]), 2, count=2).tolist() == [7] * 4
    with pytest.raises(ValueError, match="cuont"):
        ingot.jax.jit(f, static_argnames="cuont")


def test_keywords_come_in_the_order_of_their_names():
    assert ingot.jax.jit(lambda **parts: [*parts.values()])(b=1, a=2) == [2, 1]


def test_a_reference_to_outside_memory_is_refused():
    total = jax.new_ref(jnp.zeros(2))
    with pytest.raises(ingot.UserError, match=r"jax\.Ref"):
        ingot.jax.jit(lambda x: x[...])(total)
    with pytest.raises(ingot.UserError, match=r"jax\.Ref"):
        ingot.jax.jit(lambda: total[...])()


def test_verify_names_the_first_operation_that_departs(ingot_cli, tmp_path):
    x, w = Draws().normal(2, 6, 8)
    text = jax.jit(lambda x, w: jnp.log(rnn(x, w)[1] - 9)).lower(x, w).as_text(debug_info=True)
    (tmp_path / "m.mlir").write_text(text)
    np.savez(tmp_path / "in.npz", input0=x, input1=w)
    printed = ingot_cli("verify", "m.mlir", "--inputs", "in.npz", cwd=tmp_path).stdout
    assert "stablehlo.log" in printed
    assert "NaN" in printed


@pytest.mark.parametrize(("method", "sign"), [("add", 1), ("subtract", -1)])
def test_many_updates_to_one_place_do_not_drift(method, sign):
    total = ingot.jax.jit(lambda at, x: getattr(jnp.zeros(1).at[at], method)(x))
    got = total(np.zeros(10**6, np.int32), np.full(10**6, 0.1, np.float32))
    np.testing.assert_allclose(got, sign * 1e5, rtol=1e-5)


@pytest.mark.parametrize("position", [-9, -1, 2, 5])
def test_one_update_for_each_row_is_made_in_place_or_dropped(position):
    def update(x, y, i):
        each = jax.vmap(lambda row, k: row.at[k].set(7))
        return x.at[i].add(3).at[:, i].max(20), each(y, i + jnp.arange(5))

    x = np.arange(15, dtype=np.float32).reshape(5, 3)
    arguments = x, -x, np.int32(position)
    expected = jax.tree.map(np.array, jax.jit(update)(*arguments))
    main = ingot.compile(jax.jit(update).lower(*arguments).as_text())["main"]
    assert [y.may_share for y in main.outputs] == [x.name for x in main.inputs[:2]]
    out = {y.name: x for y, x in zip(main.outputs, arguments, strict=False)}
    assert_agree(main(*arguments, out=out), expected, tolerance=0)


@pytest.mark.parametrize("platforms", [["cpu"], ["tpu", "cpu"]])
def test_an_exported_function_takes_every_leaf_and_keeps_what_is_donated(platforms):
    def update(unused, state, *, step):
        return state["x"] + step

    like = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "float32")
    export = jax.export.export(jax.jit(update, donate_argnums=1), platforms=platforms)
    main = ingot.compile(export(np.int32(0), {"x": like}, step=np.float32(0)))["main"]
    x = np.float32([1, 2])
    assert main(np.int32(7), x, np.float32(3)).tolist() == [4, 5]
    assert x.tolist() == [1, 2]


def test_the_error_for_a_serialized_export_has_a_command_that_works(tmp_path):
    (tmp_path / "FILE").write_bytes(jax.export.export(jax.jit(jnp.negative))(1.0).serialize())
    with pytest.raises(ingot.UserError, match="serialized") as error:
        ingot.compile(tmp_path / "FILE")
    command = str(error.value).split("`")[1].replace("python", shlex.quote(sys.executable), 1)
    subprocess.run(command, shell=True, cwd=tmp_path, check=True)
    assert ingot.compile(tmp_path / "model.mlir")["main"](np.float32(2)) == -2
    with pytest.raises(ingot.UserError, match="iree-opt FILE"):
        ingot.compile(b"ML\xefR\rMLIR22.0.0git\0")
