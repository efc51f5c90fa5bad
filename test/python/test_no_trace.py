"""Whatever Heddle changes in Triton and PyTorch, it checks first and changes back."""

import types

import pytest

import heddle
from heddle._patching import Patches

SCRIPT = """
import inspect, sys, torch, triton, triton.language as tl, heddle

@triton.autotune([triton.Config({"BLOCK": size}) for size in (4, 8)], key=[])
@triton.jit
def fill(x, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, BLOCK), 1.0)

def use(device):
    kernel = fill[(1,)](x := torch.zeros(8, device=device))
    assert triton.testing.do_bench(lambda: fill[(1,)](x)) > 0 and kernel.asm["bundle"]

OWNERS = type, triton.knobs.base_knobs, type(triton.runtime.driver)

def attributes():
    '''Of each module, each class and each of Triton's singletons, and the code of each function.'''
    owners = {name: module for name, module in list(sys.modules.items())
              if name.partition(".")[0] in ("triton", "torch", "threading") and module}
    for name, module in list(owners.items()):
        for key, value in list(vars(module).items()):
            if issubclass(type(value), OWNERS):
                owners[f"{name}.{key}"] = value
    found = {(name, key): value for name, owner in owners.items()
             for key, value in list(vars(owner).items())}
    found |= {(*key, "code"): value.__code__ for key, value in found.items()
              if type(value) is type(use)}
    return found | {("backends", key): value for key, value in triton.backends.backends.items()}

def is_ours(value):
    code = value if inspect.iscode(value) else getattr(value, "__code__", None)
    module = getattr(value, "__module__", "") if isinstance(value, type) else type(value).__module__
    return module.startswith("heddle") or "heddle/" in getattr(code, "co_filename", "")

def check(block):
    before = attributes()
    block()
    after = attributes()
    # An import adds attributes, and PyTorch keeps counts and caches in some.
    changed = [key for key in before if after.get(key, check) is not before[key]]
    changed = [key for key in changed if ONLY_CODE <= callable(before[key])]
    changed += [key for key in after.keys() - before.keys() if is_ours(after[key])]
    assert not changed, changed
"""


@pytest.mark.triton_versions
def test_an_activation_leaves_none(run_python):
    script = """
def activated():
    with heddle.triton.activate("sm_80", "sim"):
        with heddle.triton.activate("sm_90a", "sim"):
            use("cpu")
        use("cpu")

def as_cuda():
    with heddle.simulator.as_cuda():
        use("cuda")

ONLY_CODE = False
check(activated)
check(as_cuda)
"""
    run_python(SCRIPT + script, HEDDLE_ALIAS="1")


def test_torch_compile_leaves_none(run_python, tmp_path):
    script = """
import torch._inductor.compile_fx
# Dynamo wraps some of PyTorch's functions itself, when it first runs.
torch.compile(torch.cos, backend="aot_eager")(torch.ones(2))
ONLY_CODE = True
check(lambda: torch.compile(lambda x: (x @ x).sin(), backend="heddle")(torch.ones(16, 16)))
"""
    run_python(SCRIPT + script, TORCHINDUCTOR_CACHE_DIR=str(tmp_path))


def test_a_function_that_has_changed_is_not_replaced():
    module = types.ModuleType("other.part")
    module.function = function = lambda a, b: None
    function.__module__ = module.__name__
    with Patches() as patches:
        for name, takes in [("missing", ""), ("function", "a c")]:
            with pytest.raises(heddle.CompileError, match=f"other.part.{name}.*release of other"):
                patches.replace(module, name, print, takes)
        assert module.function is function
