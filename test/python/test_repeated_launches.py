"""On a GPU a kernel remembers its launches. Whatever differs from one of those must still count."""

SCRIPT = """
import ctypes, itertools, sys
import numpy as np, triton.language as tl, heddle
sys.path.insert(0, WORKLOADS)
from kernels import matmul

heddle.triton.activate("sm_90a", "cuda")
cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxPushCurrent_v2(context)

class OnGpu:
    "The mock GPU's memory can be read from the host."
    dtype = tl.float16
    def __init__(self):
        self.address = ctypes.c_void_p()
        assert cuda.cuMemAlloc_v2(ctypes.byref(self.address), ctypes.c_size_t(2 * 128 * 64)) == 0
        memory = (ctypes.c_uint16 * (128 * 64)).from_address(self.address.value)
        self.array = np.ctypeslib.as_array(memory).view(np.float16).reshape(128, 64)
        self.array[:] = rng.integers(-3, 4, (128, 64))
    def data_ptr(self):
        return self.address.value

rng = np.random.default_rng(0)
first, second, b, c = (OnGpu() for _ in range(4))
for _, a, rows, programs in itertools.product(range(3), (first, second), (128, 80), (1, 2)):
    c.array[:] = 77
    matmul[(programs,)](a, b, c, rows, 64, 64, 64, 64, 32)
    assert cuda.cuStreamSynchronize(None) == 0
    written = min(rows, 64 * programs)
    assert (c.array[:written] == a.array[:written] @ b.array[:64]).all()
    assert (c.array[written:] == 77).all()

cuda.cuMemFree_v2(second.address)
try:
    matmul[(2,)](second, b, c, 80, 64, 64, 64, 64, 32)
except heddle.KernelFault as fault:
    print(fault)
"""


def test_a_repeated_launch_is_the_same_launch(run_python, mock_gpu, root):
    script = f"WORKLOADS = {str(root / 'bench/workloads')!r}\n{SCRIPT}"
    assert "argument 0 is not in memory" in run_python(script, **mock_gpu).stdout
