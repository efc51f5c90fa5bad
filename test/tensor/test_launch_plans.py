"""Dynamic shapes, errors, and the memory that a program uses."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import heddle

MATMUL = """
func.func @main(%a: tensor<?x?xf16>, %b: tensor<?x?xf16>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %0 = linalg.matmul ins(%a, %b : tensor<?x?xf16>, tensor<?x?xf16>)
                     outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}"""

DOUBLE = """
func.func @main(%x: tensor<SHAPExi8>) -> tensor<SHAPExi8> {
  %0 = arith.addi %x, %x : tensor<SHAPExi8>
  return %0 : tensor<SHAPExi8>
}"""


def test_one_compilation_takes_every_shape(run_both):
    run = run_both
    program = run.compile(MATMUL)
    for m, n, k in [(1, 1, 1), (64, 72, 96), (131, 7, 29), (0, 5, 3), (4, 0, 3), (4, 5, 0)]:
        a, b = run.random(m, k, dtype="float16"), run.random(k, n, dtype="float16")
        c = run.random(m, n)
        run.check(program(a, b, c), c + np.matmul(a, b, dtype="float32"))


def test_mismatched_shapes_are_status_3(run_heddle):
    inputs = "--input 4x5xf16=random --input 6x7xf16=random --input 4x7xf32=0"
    message = run_heddle(f"run - {inputs}", status=3, stdin=MATMUL).stderr
    assert "(4, 5)" in message
    assert "(6, 7)" in message


def test_a_static_size_is_checked(run):
    with pytest.raises(heddle.KernelFault, match=r"\?x4.*3x5"):
        run.compile(DOUBLE.replace("SHAPE", "?x4"))(np.zeros((3, 5), "int8"))


def test_aligned_dynamic_rows_move_in_vectors(run):
    program = run.compile(DOUBLE.replace("SHAPExi8", "?xi32"))
    instructions = []
    for size in (8192, 8191):
        x = run.random(size, dtype="int32")
        run.check(program(x), x + x)
        instructions.append(run.counters["warp_instructions"])
    assert instructions[0] < 0.7 * instructions[1]


@pytest.mark.parametrize(
    ("shape", "widths"),
    [("1024x1024", {"i32"}), ("65536x65536", {"i64"}), ("?x16", {"i32", "i64"})],
)
def test_indices_are_narrow_where_that_is_safe(shape, widths):
    kernels = heddle.emit(DOUBLE.replace("SHAPE", shape), "tile").decode().split("func.func")[1:]
    bodies = [kernel.split("plan.func")[0] for kernel in kernels]
    assert {"i64" if "arith.extsi" in body else "i32" for body in bodies} == widths


@pytest.mark.parametrize("rows", ["n", (1 << 25) + 40])
def test_positions_past_32_bits(run, rows):
    def function(x):
        tail = x[x.shape[0] - 40 :].astype("float32") / 100
        return tail.T, tail.sum(1), tail @ tail.T, jax.nn.softmax(tail @ tail.T[::-1]) @ tail

    # Pages that are never touched take no memory.
    x = np.zeros(((1 << 25) + 40, 64), "int8")
    x[-40:] = run.random(40, 64, dtype="int8")
    shape = jax.export.symbolic_shape(f"{rows}, 64", constraints=["n >= 40"])
    program = run.compile(run.source(function, jax.ShapeDtypeStruct(shape, x.dtype)))
    run.check(program(x), function(jnp.asarray(x[-40:])))


def test_scalar_arguments(run):
    text = """
    func.func @main(%x: tensor<?xf32>, %scale: f32, %flip: i1, %from: index) -> tensor<4xf32> {
      %0 = tensor.generate {
      ^bb0(%i: index):
        %at = arith.addi %i, %from : index
        %element = tensor.extract %x[%at] : tensor<?xf32>
        %scaled = arith.mulf %element, %scale : f32
        %negated = arith.negf %scaled : f32
        %picked = arith.select %flip, %negated, %scaled : f32
        tensor.yield %picked : f32
      } : tensor<4xf32>
      return %0 : tensor<4xf32>
    }"""
    x = run.random(9)
    run.check(run.compile(text)(x, 2.0, True, 3), -2 * x[3:7])


def test_a_dynamic_total_is_split_at_any_length(run):
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.int32)
    program = run.compile(run.source(lambda x: (x.sum(), x.argmax()), spec))
    for length in (1, 1025, 5000):
        x = run.random(length, dtype="int32")
        run.check(program(x), (np.int32(x.sum()), np.int32(x.argmax())))
        assert run.counters["launches"] == 4


@pytest.mark.parametrize("shape", [(0,), (3, 0), (0, 3)])
def test_empty_tensors(run, shape):
    run(lambda x: (x + 1, x.sum(-1), jnp.pad(x, 1), x.T @ x), run.random(*shape))


def test_temporaries_are_reused(run):
    def function(x, w):
        for _ in range(12):
            x = jnp.tanh(x @ w)
        return x

    x, w = run.random(128, 32), run.random(32, 32) / 8
    run(function, x, w)
    assert run.tile().count("plan.allocate") == 2
    assert run.counters["peak_device_bytes"] <= 4 * x.nbytes + w.nbytes


@pytest.mark.parametrize(
    ("function", "in_place"),
    [
        (lambda x: x * 2 + 1, True),
        (lambda x: x.at[jnp.array([3, 1])].set(7.0), True),
        (lambda x: jnp.tanh(x @ x) @ np.eye(64, dtype="float32")[::-1], True),
        (lambda x: x.T + 1, False),
        (lambda x: x @ x, False),
    ],
)
def test_a_result_takes_a_donated_input_where_it_can(run, function, in_place):
    x = run.random(64, 64) / 8
    run.text = jax.jit(function, donate_argnums=0).lower(x).as_text()
    with contextlib.nullcontext() if in_place else pytest.warns(match="donation .* is not used"):
        run.check(run.compile(run.text)(x.copy()), function(jnp.asarray(x)))
        assert (" over 0" in run.tile()) == in_place


def test_an_input_that_is_not_donated_is_kept(run):
    x = run.random(8, 8)
    kept = x.copy()
    run(lambda x: (x.at[jnp.array([2])].set(0.0), x, x.reshape(-1), x + 1, x + 1), x)
    np.testing.assert_array_equal(x, kept)


def test_a_loop_hands_its_buffers_round(run):
    def function(x, w, steps):
        def body(i, state):
            a, b, same = state
            return jax.lax.cond(i % 2 == 0, lambda: jnp.tanh(b @ w), lambda: b), a, same

        return jax.lax.fori_loop(0, steps, body, (x, x, x + 1))

    x, w = run.random(32, 32), run.random(32, 32) / 6
    peaks = []
    for steps in (0, 3, 12):
        run(function, x, w, np.int32(steps))
        peaks.append(run.counters["peak_device_bytes"])
    assert peaks[1] == peaks[2]


def test_maps_of_one_form_differ_in_their_tensors_constants_and_repeats(run):
    def layers(x, y, z):
        same = [a @ b * 2 for a, b in [(x, y), (y, z), (z, z), (x, x), (z, x)]]
        return *same, x @ z * 3, y.reshape(2, 32, 64).reshape(64, 64) @ y * 2

    run(layers, *run.random(3, 64, 64))
