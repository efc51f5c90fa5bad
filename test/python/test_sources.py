"""`heddle.compile` takes programs as JAX and PyTorch store them."""

import subprocess

import jax
import jax.export
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch import nn

import heddle

X = np.linspace(-1, 1, 6, dtype="f")


@pytest.fixture(scope="module")
def exported():
    return jax.export.export(jax.jit(lambda d: {"y": jnp.sin(d["x"])}))({"x": X})


def test_both_serialised_forms_in_memory_and_in_files(exported, tmp_path):
    whole, module = exported.serialize(), exported.mlir_module_serialized
    (tmp_path / "whole").write_bytes(whole)
    (tmp_path / "my module.bc").write_bytes(module)
    for source in (whole, bytes(whole), tmp_path / "whole", str(tmp_path / "whole")):
        np.testing.assert_allclose(heddle.compile(source)({"x": X})["y"], np.sin(X), 1e-6)
    for source in (module, str(tmp_path / "my module.bc")):
        np.testing.assert_allclose(heddle.compile(source)(X), np.sin(X), 1e-6)


def test_damaged_and_missing_files(exported):
    for blob in (exported.serialize()[40:], exported.mlir_module_serialized[:-40]):
        with pytest.raises(heddle.CompileError, match="copy it again"):
            heddle.compile(blob)
    with pytest.raises(FileNotFoundError):
        heddle.compile("no/such.mlir")


def test_the_command_names_the_remedy(root, exported, tmp_path):
    (tmp_path / "whole").write_bytes(exported.serialize())
    torch.export.save(torch.export.export(nn.ReLU(), (torch.ones(2),)), tmp_path / "relu.pt2")
    for name in ("whole", "relu.pt2"):
        command = [root / "build/bin/heddle", "compile", tmp_path / name, "--emit", "asm"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 1
        assert "heddle.compile and heddle.export take this file's path" in done.stderr
    assert heddle.compile(str(tmp_path / "relu.pt2"))(torch.tensor([-1.0, 2])).tolist() == [0, 2]


def test_an_export_for_several_platforms_takes_the_gpus_form():
    def f(x):
        return jax.lax.platform_dependent(x, cpu=jnp.sin, cuda=jnp.cos, tpu=jnp.tan)

    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "float32")
    exported = jax.export.export(jax.jit(f), platforms=("tpu", "cpu", "cuda"))(shape)
    np.testing.assert_allclose(heddle.compile(exported)(X), np.cos(X), 1e-6)
    assert heddle.emit(exported, "asm", "sm_80", fallbacks=False).count(b".entry") == 1
    # The text alone does not name them, and gets the first.
    np.testing.assert_allclose(heddle.compile(exported.mlir_module())(X), np.tan(X), 1e-6)


class Language(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(50, 16), nn.Linear(16, 50, bias=False)
        self.head.weight = self.embed.weight
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
        self.register_buffer("shift", torch.randn(16), persistent=False)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, tokens, *, scale, flip):
        self.calls += 1
        x = self.layer(self.embed(tokens) + self.shift) * scale * self.calls
        return {"logits": self.head(-x if flip else x), "nothing": None, "last": x[:, -1]}


def test_an_exported_module_with_keywords_constants_and_state():
    module, tokens, scale = Language().eval(), torch.randint(50, (2, 7)), torch.rand(16)
    program = heddle.compile(torch.export.export(module, (tokens,), {"scale": scale, "flip": True}))
    for calls in (1, 2):
        result = program(tokens, flip=True, scale=scale)
        assert module.calls == calls
        module.calls -= 1
        torch.testing.assert_close(
            result, module(tokens, scale=scale, flip=True), rtol=1e-4, atol=1e-4
        )
    with pytest.raises(TypeError, match="flip was exported as True"):
        program(tokens, flip=False, scale=scale)
    with pytest.raises(TypeError, match="positions, keywords"):
        program(tokens, scale)


def test_an_exported_module_with_a_dynamic_size():
    module = nn.Sequential(nn.Embedding(9, 8), nn.Linear(8, 4), nn.Softmax(-1))
    sizes = [{0: torch.export.Dim("n")}]
    program = heddle.compile(torch.export.export(module, (torch.arange(3),), dynamic_shapes=sizes))
    torch.testing.assert_close(program(torch.arange(9)), module(torch.arange(9)))


def test_a_module_that_writes_its_argument_is_refused():
    with pytest.raises(heddle.CompileError, match="writes its argument"):
        heddle.compile(torch.export.export(nn.ReLU(inplace=True), (torch.ones(2),)))


def test_linalg_with_assertions_around_a_lookup():
    from torch_mlir import fx

    module, tokens = nn.Embedding(9, 8), torch.tensor([3, 0, 8])
    text = str(fx.export_and_import(module, tokens, output_type="linalg-on-tensors"))
    assert "cf.assert" in text
    assert torch.equal(heddle.compile(text)(tokens), module(tokens))
