import hivm
import ml_dtypes
import pytest
import torch

import heddle


@pytest.fixture
def tools():
    if not hivm.TOOLS:
        pytest.skip("the package ascendnpu-ir is not installed")


@pytest.fixture
def compile_kernel():
    def compile(kernel, *arguments, **keywords):
        with heddle.triton.activate("ascend910b"):
            return kernel.warmup(*arguments, grid=(1,), **keywords)

    return compile


@pytest.fixture
def launch(tools, compile_kernel, tmp_path):
    """Checks a kernel's HIVM with Huawei's compiler, runs it on the CPU, and returns it."""

    def as_array(tensor):
        if tensor.dtype == torch.bfloat16:
            return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
        return tensor.numpy()

    def launch(kernel, grid, *arguments, **keywords):
        compiled = compile_kernel(kernel, *arguments, **keywords)
        text = compiled.asm["hivm"]
        hivm.through_every_stage(text)
        kinds = compiled.src.signature.values()
        passed = [each for each, kind in zip(arguments, kinds, strict=False) if kind != "constexpr"]
        copies = {id(x): hivm.fenced(as_array(x)) for x in passed if torch.is_tensor(x)}
        words = [copies[id(x)].ctypes.data if torch.is_tensor(x) else x for x in passed]
        hivm.Kernels(text, tmp_path).launch(compiled.name, grid, words)
        for tensor in filter(torch.is_tensor, passed):
            as_array(tensor)[...] = copies[id(tensor)]
        return text

    return launch
