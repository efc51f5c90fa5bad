"""A library binds its weights by name from safetensors files."""

import ctypes
import json
import sys
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

import heddle


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.c_void_p),
        ("rest", ctypes.c_uint64 * 2),
    )


OnError = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_char_p)


class Context(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32),
        ("stream", ctypes.c_void_p),
        ("on_error", OnError),
        ("rest", ctypes.c_uint64 * 5),
    )


class Model:
    """A library whose function takes a vector of floats and returns one."""

    def __init__(self, prefix, path):
        self.runtime = ctypes.CDLL(prefix / "lib/libheddle_runtime.so", ctypes.RTLD_GLOBAL)
        simulator = ctypes.CDLL(prefix / "lib/libheddle_simulator.so")
        self.library, self.header = ctypes.CDLL(path), path.with_name("model.h").read_text()
        self.on_error = OnError(lambda _, status, text: setattr(self, "message", text.decode()))
        self.context = ctypes.byref(Context(2, None, self.on_error))
        self.device, self.program = ctypes.c_void_p(), ctypes.c_void_p()
        self.check(simulator.heddleOpenSimulator(self.context, 1, ctypes.byref(self.device)))
        self.check(self.library.model_load(self.context, self.device, ctypes.byref(self.program)))

    def check(self, status):
        if status:
            raise RuntimeError(self.message)

    def bind(self, path):
        weights = ctypes.c_void_p()
        opening = self.context, self.device, bytes(path), ctypes.byref(weights)
        self.check(self.runtime.heddleOpenWeights(*opening))
        self.check(self.library.model_main_bind(self.context, self.program, weights))

    def __call__(self, x):
        result, shape = np.full_like(x, np.nan), np.array(x.shape)
        tensors = [
            ctypes.byref(Tensor(each.ctypes.data, (1, 0), 1, (2, 32, 1, 0), shape.ctypes.data))
            for each in (x, result)
        ]
        self.check(self.library.model_main(self.context, self.program, *tensors))
        return result


class Layer(NamedTuple):
    weight: np.ndarray
    bias: np.ndarray


def network(params, x):
    for layer in params["layers"]:
        x = jnp.tanh(x @ layer.weight + layer.bias)
    return x * params['odd "*/ ]name']


rng = np.random.default_rng(0)
X = rng.standard_normal(8, "f")
LAYERS = [Layer(rng.standard_normal((8, 8), "f"), rng.standard_normal(8).astype("e")) for _ in "ab"]
PARAMS = {"layers": LAYERS, 'odd "*/ ]name': np.arange(8, dtype="B")}
SAVED = {f"layers.{i}.{k}": v for i, each in enumerate(LAYERS) for k, v in each._asdict().items()}
SAVED['odd "*/ ]name'] = PARAMS['odd "*/ ]name']


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "libmodel.so"
    heddle.export(jax.jit(network).lower(PARAMS, X), path, "sm_90a", weights="params")
    return path


def test_one_file_and_then_shards_with_other_values(prefix, library, tmp_path):
    model = Model(prefix, library)
    with pytest.raises(RuntimeError, match="weights must be bound first"):
        model(X)
    save_file(SAVED | {"unused": X}, tmp_path / "model.safetensors", {"format": "np"})
    model.bind(tmp_path / "model.safetensors")
    np.testing.assert_allclose(model(X), network(PARAMS, X), rtol=1e-5)

    shards = {name: f"part{i}.safetensors" for i, name in enumerate(SAVED)}
    for name, shard in shards.items():
        save_file({name: SAVED[name] * 2}, tmp_path / shard)
    (tmp_path / "index.json").write_text("\ufeff" + json.dumps({"weight_map": shards}))
    model.bind(tmp_path / "index.json")
    doubled = jax.tree.map(lambda x: x * 2, PARAMS)
    np.testing.assert_allclose(model(X), network(doubled, X), rtol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"layers.1.bias": X}, "'layers.1.bias' must have elements of f16, but has f32"),
        ({"layers.0.weight": X}, "'layers.0.weight' must have the shape 8x8, but has 8"),
        ({"layers.0.bias": None, "m.layers.0.bias": X}, "though it has 'm.layers.0.bias'"),
    ],
)
def test_a_tensor_that_does_not_suit(prefix, library, tmp_path, change, message):
    save_file({k: v for k, v in (SAVED | change).items() if v is not None}, tmp_path / "w")
    with pytest.raises(RuntimeError, match=message):
        Model(prefix, library).bind(tmp_path / "w")


def test_a_damaged_file_is_refused(prefix, library, tmp_path):
    model, path = Model(prefix, library), tmp_path / "w"
    with pytest.raises(RuntimeError, match="cannot be read"):
        model.bind(path)
    save_file(SAVED, path)
    whole = path.read_bytes()
    wrong = [whole.replace(b'"shape"', b'"shapf"'), whole.replace(b"[8,8]", b"[8,0]")]
    for damaged in [whole[:length] for length in range(0, len(whole), 37)] + wrong:
        path.write_bytes(damaged)
        with pytest.raises(RuntimeError, match=r"safetensors format|ends before|must have"):
            model.bind(path)


def test_weights_must_exist_and_not_be_donated(tmp_path):
    def export(name, **options):
        lowered = jax.jit(lambda w, x: w["a"] + x, **options).lower({"a": X}, X)
        heddle.export(lowered, tmp_path / "libmodel.so", "sm_90a", weights=name)

    with pytest.raises(heddle.CompileError, match="has no argument 'params'"):
        export("params")
    with pytest.raises(heddle.CompileError, match="the weight 'a' is donated"):
        export("w", donate_argnums=0)


def test_a_pytorch_module_binds_its_state_dict(prefix, tmp_path):
    module = torch.nn.Sequential(
        torch.nn.Linear(8, 8), torch.nn.LayerNorm(8), torch.nn.Linear(8, 8)
    )
    module[2].weight = module[0].weight
    heddle.export(torch.export.export(module, (torch.tensor(X),)), tmp_path / "libmodel.so")
    save_file(
        {k: v.numpy() for k, v in module.state_dict().items() if k != "2.weight"}, tmp_path / "w"
    )
    model = Model(prefix, tmp_path / "libmodel.so")
    model.bind(tmp_path / "w")
    np.testing.assert_allclose(model(X), module(torch.tensor(X)).detach(), rtol=1e-4)


REFERENCE = """
import sys
from transformers import AutoModelForCausalLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
model = AutoModelForCausalLM.from_pretrained(sys.argv[1])
tokens = model.generate(**tokenizer(sys.argv[2], return_tensors="pt"), max_new_tokens=5)
print(tokenizer.decode(tokens[0]))
"""


@pytest.mark.thorough
def test_the_example_generates_what_transformers_does(root, prefix, call, tmp_path):
    from huggingface_hub import snapshot_download

    files = ["config.json", "vocab.json", "merges.txt", "model.safetensors"]
    model = snapshot_download("distilbert/distilgpt2", allow_patterns=files)
    example, prompt = root / "examples/generate", "The loom is"
    call(sys.executable, example / "gpt2.py", model, tmp_path, "sm_90a")
    path = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = call("pkg-config", "--cflags", "--libs", "heddle-simulator", **path).split()
    sources = example / "main.c", tmp_path / "libgpt2.so", f"-I{tmp_path}", "-DUSE_SIMULATOR"
    call("cc", "-std=c99", "-Wall", "-Werror", *sources, *flags, "-o", tmp_path / "generate")
    arguments = f"{model}/model.safetensors", tmp_path / "pieces.bin", prompt, "5"
    text = call(tmp_path / "generate", *arguments, LD_LIBRARY_PATH=f"{prefix}/lib:{tmp_path}")

    # In this process, transformers would take the benchmark's `kernels` for the package.
    assert text == call(sys.executable, "-c", REFERENCE, model, prompt)
