"""StableHLO's structured ops, at the sizes and with the attributes that the public files lack."""

import numpy as np
import pytest
import torch
from programs import check, run, whole

import heddle
import heddle.simulator

ZERO = "%zero = stablehlo.constant dense<0.0> : tensor<f32>\n"
both_shapes = pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])


def combiner(op, element="f32"):
    return f"""({{
      ^bb0(%x: tensor<{element}>, %y: tensor<{element}>):
        %z = stablehlo.{op} %x, %y : tensor<{element}>
        stablehlo.return %z : tensor<{element}>
    }})"""


@both_shapes
@pytest.mark.parametrize("shape", [(3, 1), (2, 37), (1, 700)])
def test_a_sort_is_stable(rng, shape, dynamic):
    keys, values = whole(rng, *shape), rng.integers(0, 1000, shape, np.int32)
    body = """%k, %r = "stablehlo.sort"(%a, %b) <{is_stable = true}> ({
      ^bb0(%x: tensor<f32>, %y: tensor<f32>, %u: tensor<i32>, %v: tensor<i32>):
        %z = stablehlo.compare LT, %x, %y : (tensor<f32>, tensor<f32>) -> tensor<i1>
        stablehlo.return %z : tensor<i1>
    }) : ($a, $b) -> ($a, $b)"""
    expected = np.take_along_axis(values, keys.argsort(kind="stable"), 1)
    check(body, [keys, values], expected, dynamic=dynamic)


def test_top_k_prefers_the_first_of_equals(rng):
    x = whole(rng, 4, 50)
    body = "%v, %r = chlo.top_k(%a, k = 7) : $a -> (tensor<4x7xf32>, $r)"
    check(body, [x], (-x).argsort(kind="stable")[:, :7].astype(np.int32))


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [17, 256, 4100])
def test_a_long_cumulative_sum(rng, length, reverse):
    x = whole(rng, 2, length)
    padding = [0, length - 1] if reverse else [length - 1, 0]
    body = f"""{ZERO} %r = "stablehlo.reduce_window"(%a, %zero) <{{
      padding = dense<[[0, 0], {padding}]> : tensor<2x2xi64>,
      window_dimensions = array<i64: 1, {length}>}}> {combiner("add")} : ($a, tensor<f32>) -> $r"""
    heddle.simulator.reset_counters()
    check(body, [x], x[:, ::-1].cumsum(1)[:, ::-1] if reverse else x.cumsum(1))
    assert heddle.simulator.counters()["warp_instructions"] < 400 * length + 5000


@both_shapes
@pytest.mark.parametrize(("count", "width"), [(9, 1), (9, 3), (300, 1), (300, 3), (0, 1)])
def test_a_scatter_applies_its_updates_in_order(rng, count, width, dynamic):
    """The windows overlap, some leave the table, and the combiner does not commute."""
    table, updates = whole(rng, 20, 6), whole(rng, count, width, 5)
    rows = rng.integers(-3, 23, count, np.int32)
    expected = table.copy()
    for row, update in zip(rows, updates, strict=True):
        if 0 <= row <= 20 - width:
            expected[row : row + width, :5] = update - expected[row : row + width, :5]
    body = f"""%r = "stablehlo.scatter"(%a, %b, %c) <{{scatter_dimension_numbers =
      #stablehlo.scatter<update_window_dims = [1, 2], scatter_dims_to_operand_dims = [0],
      index_vector_dim = 1>}}> {combiner("subtract").replace("%x, %y", "%y, %x")}
      : ($a, $b, $c) -> $r"""
    check(body, [table, rows, updates], expected, dynamic=dynamic)


def test_a_batched_gather_clamps(rng):
    x, at = whole(rng, 4, 9), np.array([[0, 8], [9, 2**64 - 1], [3, 3], [2**40, 1]], np.uint64)
    body = """%r = "stablehlo.gather"(%a, %b) <{dimension_numbers = #stablehlo.gather<
      collapsed_slice_dims = [1], operand_batching_dims = [0], start_indices_batching_dims = [0],
      start_index_map = [1], index_vector_dim = 2>, slice_sizes = array<i64: 1, 1>}>
      : ($a, $b) -> $r"""
    check(body, [x, at], np.take_along_axis(x, at.clip(0, 8).astype(int), 1))


def test_a_small_update_of_a_large_array(rng):
    x, update = whole(rng, 300, 256), whole(rng, 2, 9)
    expected = x.copy()
    expected[298:, :9] = update
    body = "%r = stablehlo.dynamic_update_slice %a, %b, %c, %d : ($a, $b, $c, $d) -> $r"
    check(body, [x, update, np.array(999, np.int32), np.array(-1, np.int32)], expected)


@both_shapes
@pytest.mark.parametrize(("features", "batches"), [(1, 1), (2, 1), (1, 2)])
def test_a_convolution_with_every_attribute(rng, features, batches, dynamic):
    image, kernel = whole(rng, 4, 6, 7, 5), whole(rng, 8, 6 // features, 3, 2)
    dilated = np.zeros((4, 6, 13, 5), np.float32)
    dilated[:, :, ::2] = image
    padded = np.pad(dilated, [(0, 0), (0, 0), (2, 0), (0, 1)])[:, :, :-1]
    padded = np.concatenate(np.split(padded, batches), 1)
    operands = (torch.from_numpy(x.copy()) for x in (padded, kernel[:, :, ::-1]))
    expected = torch.conv2d(*operands, stride=(3, 1), dilation=(1, 2), groups=features * batches)
    body = f"""%r = stablehlo.convolution(%a, %b)
      dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, 0, 1, f],
      window = {{stride = [3, 1], pad = [[2, -1], [0, 1]], lhs_dilate = [2, 1], rhs_dilate = [1, 2],
                 reverse = [true, false]}}
      {{batch_group_count = {batches} : i64, feature_group_count = {features} : i64}}
      : ($a, $b) -> $r"""
    check(body, [image, kernel], expected.permute(0, 2, 3, 1).numpy(), dynamic=dynamic)


def test_the_gradient_of_a_max_pool(rng):
    x = torch.from_numpy(whole(rng, 1, 9, 8)).requires_grad_()
    pooled = torch.max_pool2d(x, 3, 2, 1)
    gradient = whole(rng, *pooled.shape)
    pooled.backward(torch.from_numpy(gradient))
    body = f"""{ZERO} %r = "stablehlo.select_and_scatter"(%a, %b, %zero) <{{
      padding = dense<[[0, 0], [1, 1], [1, 1]]> : tensor<3x2xi64>,
      window_dimensions = array<i64: 1, 3, 3>, window_strides = array<i64: 1, 2, 2>}}> ({{
      ^bb0(%x: tensor<f32>, %y: tensor<f32>):
        %z = stablehlo.compare GE, %x, %y : (tensor<f32>, tensor<f32>) -> tensor<i1>
        stablehlo.return %z : tensor<i1>
    }}, {combiner("add")[1:]} : ($a, $b, tensor<f32>) -> $r"""
    check(body, [x.detach().numpy(), gradient], x.grad.numpy())


@both_shapes
@pytest.mark.parametrize("index", [-1, 0, 1, 2, 3])
def test_a_case_out_of_range_takes_the_last_branch(rng, index, dynamic):
    x = whole(rng, 5)
    body = """%r = "stablehlo.case"(%b) ({ stablehlo.return %a : $a },
      { %n = stablehlo.negate %a : $a  stablehlo.return %n : $a },
      { %s = stablehlo.add %a, %a : $a  stablehlo.return %s : $a }) : ($b) -> $r"""
    check(body, [x, np.array(index, np.int32)], {0: x, 1: -x}.get(index, 2 * x), dynamic=dynamic)


@pytest.mark.parametrize("limit", [-2, 0, 6])
@pytest.mark.parametrize("step", [1, 2], ids=["counted", "tested"])
def test_loops(rng, step, limit):
    x = whole(rng, 5, dtype=np.int32)
    body = f"""%first = stablehlo.constant dense<0> : $b
      %step = stablehlo.constant dense<{step}> : $b
      %count, %sum = stablehlo.while(%i = %first, %x = %a) : $b, $a cond {{
        %more = stablehlo.compare LT, %i, %b : ($b, $b) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      }} do {{
        %wide = stablehlo.broadcast_in_dim %i, dims = [] : ($b) -> $a
        %y = stablehlo.add %x, %wide : $a
        %next = stablehlo.add %i, %step : $b
        stablehlo.return %next, %y : $b, $a
      }}
      %counts = stablehlo.broadcast %count, sizes = [5] : ($b) -> $a
      %r = stablehlo.subtract %sum, %counts : $a"""
    expected = x + sum(range(0, limit, step)) - max(limit, 0)
    check(body, [x, np.array(limit, np.int32)], expected)


def test_a_size_that_is_data(rng):
    text = """func.func @main(%n: tensor<1xi64>) -> tensor<?xui8> {
      %r = stablehlo.dynamic_iota %n, dim = 0 : (tensor<1xi64>) -> tensor<?xui8>
      return %r : tensor<?xui8>
    }"""
    np.testing.assert_array_equal(run(text, np.array([300])), np.arange(300) % 256)
    with pytest.raises(heddle.KernelFault, match=r"2:\d+: error: .*negative shape \(-3\)"):
        run(text, np.array([-3]))


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("generic", [False, True])
def test_both_spellings_of_a_boolean_constant(rng, packed, generic):
    x, mask = rng.integers(0, 2, (2, 3, 7)).astype(bool)
    digits = (np.packbits(mask, bitorder="little") if packed else mask).tobytes().hex()
    value = f'dense<"0x{digits}"> : $a'
    constant = f'"stablehlo.constant"() <{{value = {value}}}> : () -> $a'
    body = f"%m = {constant if generic else 'stablehlo.constant ' + value}\n"
    check(body + "%r = stablehlo.xor %a, %m : $a", [x], x ^ mask)


@pytest.mark.parametrize(
    "line",
    [
        "stablehlo.add %a, %b : $a",
        "stablehlo.dot %a, %b : ($a, $a) -> $a",
        "stablehlo.concatenate %a, %b, dim = 1 : ($a, $a) -> $a",
        "chlo.broadcast_add %a, %b : ($a, $a) -> $a",
    ],
)
def test_a_mismatch_names_both_shapes_and_launches_nothing(rng, line):
    text = f"func.func @f(%a: $a, %b: $a) -> $a {{\n %r = {line}\n return %r : $a }}"
    heddle.simulator.reset_counters()
    with pytest.raises(heddle.KernelFault, match=r":2:\d+: error: .*\(2, 3\) and \(4, 3\)"):
        run(text.replace("$a", "tensor<?x?xf32>"), whole(rng, 2, 3), whole(rng, 4, 3))
    assert heddle.simulator.counters()["launches"] == 0


def test_tuples_are_their_leaves(rng):
    text = """!v = tensor<3xf32>  !n = tensor<i32>  !t = tuple<!n, tuple<!v, tuple<>, !v>>
    func.func private @step(%t: !t) -> !t {
      %n = stablehlo.get_tuple_element %t[0] : (!t) -> !n
      %in = "stablehlo.get_tuple_element"(%t) <{index = 1 : i32}> : (!t) -> tuple<!v, tuple<>, !v>
      %x = stablehlo.get_tuple_element %in[0] : (tuple<!v, tuple<>, !v>) -> !v
      %y = stablehlo.get_tuple_element %in[2] : (tuple<!v, tuple<>, !v>) -> !v
      %none = stablehlo.tuple : tuple<>
      %sum = stablehlo.add %x, %y : !v
      %twice = stablehlo.add %n, %n : !n
      %next = stablehlo.tuple %y, %none, %sum : tuple<!v, tuple<>, !v>
      %r = stablehlo.tuple %twice, %next : !t
      return %r : !t
    }
    func.func @main(%t: !t, %limit: !n) -> !t {
      %r = stablehlo.while(%s = %t) : !t cond {
        %n = stablehlo.get_tuple_element %s[0] : (!t) -> !n
        %goes = stablehlo.compare LT, %n, %limit : (!n, !n) -> tensor<i1>
        stablehlo.return %goes : tensor<i1>
      } do {
        %next = func.call @step(%s) : (!t) -> !t
        stablehlo.return %next : !t
      }
      return %r : !t
    }"""
    x, y = whole(rng, 3), whole(rng, 3)
    n, *pair = run(text, np.int32(1), x, y, np.int32(5))
    assert n == 8
    np.testing.assert_array_equal(pair, [x + 2 * y, 2 * x + 3 * y])


def test_a_token_is_an_empty_array(rng):
    text = """!v = tensor<3xf32>  !t = !stablehlo.token
    func.func @main(%t: !t, %x: !v) -> (!t, !v) {
      %new = stablehlo.create_token : !t
      %both = stablehlo.after_all %t, %new : !t
      %r:2 = stablehlo.optimization_barrier %both, %x : !t, !v
      %y = stablehlo.negate %r#1 : !v
      return %r#0, %y : !t, !v
    }"""
    x = whole(rng, 3)
    token, y = run(text, np.zeros(0, bool), x)
    assert token.shape == (0,)
    np.testing.assert_array_equal(y, -x)


def test_batch_norms_match_pytorch(rng):
    text = """!x = tensor<5x3x7xf32>  !f = tensor<3xf32>
    func.func @main(%x: !x, %scale: !f, %offset: !f, %dy: !x) -> (!x, !x, !x, !f, !f) {
      %y:3 = "stablehlo.batch_norm_training"(%x, %scale, %offset) <{$}>
        : (!x, !f, !f) -> (!x, !f, !f)
      %z = "stablehlo.batch_norm_inference"(%x, %scale, %offset, %y#1, %y#2) <{$}>
        : (!x, !f, !f, !f, !f) -> !x
      %d:3 = "stablehlo.batch_norm_grad"(%x, %scale, %y#1, %y#2, %dy) <{$}>
        : (!x, !f, !f, !f, !x) -> (!x, !f, !f)
      return %y#0, %z, %d#0, %d#1, %d#2 : !x, !x, !x, !f, !f
    }""".replace("$", "epsilon = 0.25 : f32, feature_index = 1 : i64")
    *inputs, dy = (whole(rng, *shape) for shape in ((5, 3, 7), (3,), (3,), (5, 3, 7)))
    x, scale, offset = leaves = [torch.tensor(x, requires_grad=True) for x in inputs]
    y = torch.nn.functional.batch_norm(x, None, None, scale, offset, True, eps=0.25)
    wanted = y, y, *torch.autograd.grad(y, leaves, torch.tensor(dy))
    for result, expected in zip(run(text, *inputs, dy), wanted, strict=True):
        np.testing.assert_allclose(result, expected.detach(), rtol=1e-5, atol=1e-5)
