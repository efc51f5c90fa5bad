"""Chains in which each step uses the last one twice, which no analysis may walk as a tree."""

import jax
import jax.numpy as jnp
import numpy as np


def test_shuffles(run):
    def function(x):
        for turn in range(60):
            x = x.reshape(4, 3, 20).swapaxes(1, 2).reshape(4, 60) + turn
        return x

    # XLA would take too long over it, so NumPy is the reference.
    x = run.random(4, 60, dtype="int32")
    run.check(run.compile(run.source(function, x))(x), function(x))
    assert run.counters["launches"] <= 6


def test_the_positions_in_a_mask_of_attention(run):
    def function(q, k, v):
        rows = jax.lax.broadcasted_iota("int32", (32, 32), 0)
        for _ in range(40):
            rows = rows + rows - rows
        visible = rows >= jnp.arange(32)
        return jax.nn.softmax(jnp.where(visible, q @ k.T, -jnp.inf)) @ v

    args = run.random(3, 32, 8)
    with jax.disable_jit():
        expected = function(*map(jnp.asarray, args))
    run.check(run.compile(run.source(function, *args))(*args), expected)


def test_squares_of_an_index(run):
    steps = "".join(
        f"%s{i} = arith.muli %i{i}, %i{i} : index\n%i{i + 1} = arith.addi %s{i}, %i0 : index\n"
        for i in range(40)
    )
    program = run.compile(f"""func.func @main() -> tensor<50xi64> {{
      %r = tensor.generate {{
      ^bb0(%i0: index):
        {steps}
        %x = arith.index_cast %i40 : index to i64
        tensor.yield %x : i64
      }} : tensor<50xi64>
      return %r : tensor<50xi64>
    }}""")
    expected = np.arange(50)
    for _ in range(40):
        expected = expected * expected + np.arange(50)
    np.testing.assert_array_equal(program(), expected)
