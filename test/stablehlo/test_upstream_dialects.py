"""Programs in linalg, tensor, shape and scf."""

import numpy as np
import pytest
import torch
from programs import check, run, whole

import heddle
import heddle.simulator

both_shapes = pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
INDICES = "".join(f"%c{i} = arith.constant {i} : index\n" for i in range(4))
UNIT = "{dilations = dense<1> : vector<2xi64>, strides = dense<2> : vector<2xi64>}"


def convolve(image, kernel, first):
    image, kernel = torch.from_numpy(image), torch.from_numpy(kernel)
    result = torch.conv2d(image.permute(0, 3, 1, 2), kernel.permute(3, 2, 0, 1), stride=2)
    return first + result.permute(0, 2, 3, 1).numpy()


def pool(image, window, first):
    result = torch.max_pool2d(torch.from_numpy(image), window.shape, 2)
    return np.maximum(first, result.numpy())


NAMED = {
    "matmul": ([(19, 7), (7, 33), (19, 33)], lambda a, b, c: a @ b + c),
    "batch_matmul": ([(3, 5, 7), (3, 7, 2), (3, 5, 2)], lambda a, b, c: a @ b + c),
    "batch_reduce_matmul": ([(3, 5, 7), (3, 7, 2), (5, 2)], lambda a, b, c: (a @ b).sum(0) + c),
    "matvec": ([(5, 70), (70,), (5,)], lambda a, b, c: a @ b + c),
    "dot": ([(70,), (70,), ()], lambda a, b, c: a @ b + c),
    "max": ([(4, 9)] * 3, lambda a, b, c: np.maximum(a, b)),
    f"conv_2d_nhwc_hwcf {UNIT}": ([(2, 9, 7, 3), (3, 3, 3, 4), (2, 4, 3, 4)], convolve),
    f"pooling_nchw_max {UNIT}": ([(2, 3, 9, 7), (3, 3), (2, 3, 4, 3)], pool),
}


@both_shapes
@pytest.mark.parametrize("op", NAMED, ids=lambda op: op.split()[0])
def test_named_ops(rng, op, dynamic):
    shapes, reference = NAMED[op]
    inputs = [whole(rng, *shape) for shape in shapes]
    body = f"%r = linalg.{op} ins(%a, %b : $a, $b) outs(%c : $c) -> $r"
    check(body, inputs, reference(*inputs), dynamic=dynamic)


def test_a_narrow_product_is_summed_in_f32():
    a, b, c = np.ones((2, 3000), np.float16), np.ones((3000, 2), np.float16), np.zeros((2, 2), "f2")
    check("%r = linalg.matmul ins(%a, %b : $a, $b) outs(%c : $c) -> $r", [a, b, c], c + 3000)


@both_shapes
def test_softmax(rng, dynamic):
    x = whole(rng, 3, 50, 4)
    expected = torch.from_numpy(x).softmax(1).numpy()
    body = "%r = linalg.softmax dimension(1) ins(%a : $a) outs(%a : $a) -> $r"
    check(body, [x], expected, 1e-5, dynamic=dynamic)


@both_shapes
def test_a_generic_whose_result_is_transposed_and_keeps_a_dimension(rng, dynamic):
    x, first = whole(rng, 6, 40, 5), whole(rng, 5, 1, 6)
    body = """%r = linalg.generic {iterator_types = ["parallel", "reduction", "parallel"],
        indexing_maps = [affine_map<(i, k, j) -> (i, k, j)>, affine_map<(i, k, j) -> (j, 0, i)>]}
        ins(%a : $a) outs(%b : $b) {
      ^bb0(%x: f32, %total: f32):
        %k = linalg.index 1 : index
        %whole = arith.index_cast %k : index to i32
        %weight = arith.sitofp %whole : i32 to f32
        %term = arith.mulf %x, %weight : f32
        %sum = arith.addf %term, %total : f32
        linalg.yield %sum : f32
    } -> $r"""
    expected = first + np.einsum("ikj,k->ji", x, np.arange(40, dtype=np.float32))[:, None]
    check(body, [x, first], expected, dynamic=dynamic)


@both_shapes
def test_a_body_that_is_not_associative_runs_in_order(rng, dynamic):
    x, first = whole(rng, 3, 15, dtype=np.int32), whole(rng, 3, dtype=np.int32)
    body = """%r = linalg.reduce ins(%a : $a) outs(%b : $b) dimensions = [1] (%x: i32, %y: i32) {
      %twice = arith.addi %y, %y : i32
      %next = arith.addi %twice, %x : i32
      linalg.yield %next : i32
    }"""
    expected = first * 2**15 + x @ 2 ** np.arange(15, dtype=np.int32)[::-1]
    check(body, [x, first], expected, dynamic=dynamic)


def test_branches_and_loops_in_a_body(rng):
    x, counts = whole(rng, 9, dtype=np.int32), rng.integers(0, 10, 50, np.int32)
    body = f"""{INDICES} %zero = arith.constant 0 : i32
    %r = linalg.map ins(%b : $b) outs(%b : $b) (%count: i32, %unused: i32) {{
      %n = arith.index_cast %count : i32 to index
      %sum = scf.for %i = %c0 to %n step %c2 iter_args(%total = %zero) -> i32 {{
        %x = tensor.extract %a[%i] : $a
        %next = arith.addi %total, %x : i32
        scf.yield %next : i32
      }}
      %some = arith.cmpi ne, %count, %zero : i32
      %y = scf.if %some -> i32 {{
        %rest = arith.remsi %sum, %count : i32
        scf.yield %rest : i32
      }} else {{
        %other = arith.constant 77 : i32
        scf.yield %other : i32
      }}
      linalg.yield %y : i32
    }}"""
    expected = [np.fmod(x[:n:2].sum(), n) if n else 77 for n in counts]
    check(body, [x, counts], np.array(expected, np.int32))


def test_the_tensor_dialect(rng):
    text = f"""func.func @f(%a: tensor<?x6xf32>, %n: index, %fill: f32) -> tensor<?xf32> {{
      {INDICES}
      %part = tensor.extract_slice %a[1, 0] [%n, 3] [1, 2] : tensor<?x6xf32> to tensor<?x3xf32>
      %padded = tensor.pad %part low[%n, 1] high[0, 2] {{
        ^bb0(%i: index, %j: index):
          tensor.yield %fill : f32
      }} : tensor<?x3xf32> to tensor<?x6xf32>
      %both = tensor.concat dim(0) %padded, %a
        : (tensor<?x6xf32>, tensor<?x6xf32>) -> tensor<?x6xf32>
      %corner = tensor.extract %a[%c0, %c3] : tensor<?x6xf32>
      %root = math.absf %corner : f32
      %pair = tensor.from_elements %root, %fill : tensor<2xf32>
      %set = tensor.insert_slice %pair into %both[%n, 1] [1, 2] [1, 3]
        : tensor<2xf32> into tensor<?x6xf32>
      %flat = tensor.collapse_shape %set [[0, 1]] : tensor<?x6xf32> into tensor<?xf32>
      %r = tensor.insert %corner into %flat[%c1] : tensor<?xf32>
      return %r : tensor<?xf32>
    }}"""
    program, a = heddle.compile(text, "sm_80", "sim"), whole(rng, 5, 6)
    for n in (0, 3):
        expected = np.vstack([np.pad(a[1 : n + 1, ::2], [(n, 0), (1, 2)], constant_values=9), a])
        expected[n, 1::3] = abs(a[0, 3]), 9
        expected[0, 1] = a[0, 3]
        np.testing.assert_array_equal(program(a, n, 9.0), expected.ravel())
    with pytest.raises(heddle.KernelFault, match=r"\(5, 3\) at \(1, 0\) .* shape \(5, 6\)"):
        program(a, 5, 9.0)


def test_loops_and_branches_on_tensors(rng):
    x = np.abs(whole(rng, 7)) + 1
    body = f"""{INDICES} %limit = arith.constant 100.0 : f32
    %count, %large = scf.while (%i = %c0, %x = %a) : (index, $a) -> (index, $a) {{
      %first = tensor.extract %x[%c0] : $a
      %small = arith.cmpf olt, %first, %limit : f32
      scf.condition(%small) %i, %x : index, $a
    }} do {{
      ^bb0(%i: index, %x: $a):
        %twice = arith.addf %x, %x : $a
        %next = arith.addi %i, %c1 : index
        scf.yield %next, %twice : index, $a
    }}
    %r = scf.for %i = %c0 to %count step %c1 iter_args(%x = %large) -> $a {{
      %early = arith.cmpi slt, %i, %c2 : index
      %y = scf.if %early -> $a {{ scf.yield %x : $a }} else {{
        %less = arith.subf %x, %a : $a
        scf.yield %less : $a
      }}
      scf.yield %y : $a
    }}"""
    count = int(np.ceil(np.log2(100 / x[0])))
    check(body, [x], x * 2**count - x * (count - 2), dynamic=True)


def test_the_shape_dialect_broadcasts_at_run_time(rng):
    text = """!m = tensor<?x?xf32>  !s = tensor<2xindex>
    func.func @f(%a: !m, %b: !m) -> (!m, index) {
      %sa = shape.shape_of %a : !m -> !s
      %sb = shape.shape_of %b : !m -> !s
      %witness = shape.cstr_broadcastable %sa, %sb : !s, !s
      %r:2 = shape.assuming %witness -> (!m, index) {
        %s = shape.broadcast %sa, %sb : !s, !s -> !s
        %x = stablehlo.dynamic_broadcast_in_dim %a, %s, dims = [0, 1] : (!m, !s) -> !m
        %y = stablehlo.dynamic_broadcast_in_dim %b, %s, dims = [0, 1] : (!m, !s) -> !m
        %z = arith.subf %x, %y : !m
        %count = shape.num_elements %s : !s -> index
        shape.assuming_yield %z, %count : !m, index
      }
      return %r#0, %r#1 : !m, index
    }"""
    program = heddle.compile(text, "sm_90a", "sim")
    for left, right in [((3, 5), (3, 5)), ((3, 1), (1, 5)), ((1, 1), (0, 4))]:
        a, b = whole(rng, *left), whole(rng, *right)
        difference, count = program(a, b)
        np.testing.assert_array_equal(difference, a - b, strict=True)
        assert count == difference.size
    with pytest.raises(heddle.KernelFault, match=r"broadcast shapes \(3, 5\) and \(2, 5\)"):
        program(whole(rng, 3, 5), whole(rng, 2, 5))


@pytest.mark.parametrize("shape", [(), (7,), (3, 0), (2, 3, 1, 2, 1, 1, 2, 1, 5)])
def test_one_unranked_tensor(rng, shape):
    text = """func.func @f(%a: tensor<*xf32>) -> tensor<*xf32> {
      %shape = shape.shape_of %a : tensor<*xf32> -> tensor<?xindex>
      %count = shape.num_elements %shape : tensor<?xindex> -> index
      %list = tensor.from_elements %count : tensor<1xindex>
      %flat = tensor.reshape %a(%list) : (tensor<*xf32>, tensor<1xindex>) -> tensor<?xf32>
      %size = math.absf %flat : tensor<?xf32>
      %back = tensor.reshape %size(%shape) : (tensor<?xf32>, tensor<?xindex>) -> tensor<*xf32>
      %r = arith.addf %back, %a : tensor<*xf32>
      return %r : tensor<*xf32>
    }"""
    x = whole(rng, *shape)
    np.testing.assert_array_equal(run(text, x), abs(x) + x, strict=True)


def test_unranked_tensors_broadcast(rng):
    text = """!t = tensor<*xf32>
    func.func @f(%a: !t, %b: !t) -> (!t, !t) {
      %n = stablehlo.negate %b : !t
      %r = chlo.broadcast_multiply %a, %n : (!t, !t) -> !t
      return %r, %n : !t, !t
    }"""
    program = heddle.compile(text, "sm_90a", "sim")
    for left, right in [
        ((4, 5), (4, 5)),
        ((1, 5), (5,)),
        ((2, 1, 5), (3, 1)),
        ((), (3,)),
        ((), ()),
    ]:
        a, b = whole(rng, *left), whole(rng, *right)
        for actual, expected in zip(program(a, b), (a * -b, -b), strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)
    with pytest.raises(heddle.KernelFault, match="cannot broadcast"):
        program(whole(rng, 2, 3), whole(rng, 3, 2))
