"""Writes what main.c needs: one step of a GPT-2 as a library, and its vocabulary.

python gpt2.py MODEL FOLDER [TARGET,TARGET...]

MODEL is a folder with config.json, vocab.json and model.safetensors, such as distilgpt2's.
"""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from safetensors import safe_open

import heddle


def step(config: Any, weights: Any, token: Any, position: Any, cache: Any) -> Any:
    """The likeliest next token, and the cache with this token's keys and values."""
    named = {name.removeprefix("transformer."): array for name, array in weights.items()}

    def linear(x: Any, name: str) -> Any:
        return x @ named[f"{name}.weight"] + named[f"{name}.bias"]

    def norm(x: Any, name: str) -> Any:
        x = (x - x.mean()) * jax.lax.rsqrt(x.var() + config["layer_norm_epsilon"])
        return x * named[f"{name}.weight"] + named[f"{name}.bias"]

    x = named["wte.weight"][token] + named["wpe.weight"][position]
    for layer in range(config["n_layer"]):
        h = f"h.{layer}"
        mixed = linear(norm(x, f"{h}.ln_1"), f"{h}.attn.c_attn").reshape(3, config["n_head"], -1)
        cache = cache.at[layer, :, position].set(mixed[1:])
        seen = jax.nn.dot_product_attention(
            mixed[:1], *cache[layer], key_value_seq_lengths=position[None] + 1
        )
        x += linear(seen.ravel(), f"{h}.attn.c_proj")
        x += linear(jax.nn.gelu(linear(norm(x, f"{h}.ln_2"), f"{h}.mlp.c_fc")), f"{h}.mlp.c_proj")
    return jnp.argmax(named["wte.weight"] @ norm(x, "ln_f")), cache


def write_pieces(vocabulary: dict[str, int], path: Path) -> None:
    """Each token's bytes, in order, after their number. GPT-2 spells a byte as one letter."""
    plain = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
    others = [byte for byte in range(256) if byte not in plain]
    bytes_of = {chr(byte): byte for byte in plain} | {chr(256 + i): b for i, b in enumerate(others)}
    pieces = sorted(vocabulary, key=vocabulary.__getitem__)
    path.write_bytes(b"".join(bytes([len(p), *map(bytes_of.__getitem__, p)]) for p in pieces))


def main(model: Path, folder: Path, targets: str = "sm_80,sm_90a,gfx942") -> None:
    config = json.loads((model / "config.json").read_bytes())
    with safe_open(model / "model.safetensors", "numpy") as file:
        shapes = {name: file.get_slice(name).get_shape() for name in file.offset_keys()}
    weights = {name: jax.ShapeDtypeStruct(shape, jnp.float32) for name, shape in shapes.items()}
    layers, length, heads = config["n_layer"], config["n_positions"], config["n_head"]
    cache = jax.ShapeDtypeStruct((layers, 2, length, heads, config["n_embd"] // heads), jnp.float32)
    number = jax.ShapeDtypeStruct((), jnp.int32)

    function = jax.jit(partial(step, config), donate_argnames="cache")
    exported = jax.export.export(function)(weights, number, number, cache)
    heddle.export(exported, folder / "libgpt2.so", targets, weights="weights")
    write_pieces(json.loads((model / "vocab.json").read_bytes()), folder / "pieces.bin")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
