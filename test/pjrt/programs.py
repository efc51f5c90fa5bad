"""The benchmark's programs at their small sizes, and Flax's training, beside the CPU back end."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen, nnx
from jax.sharding import PartitionSpec as P
from model_programs import MODELS


def on_cpu(function, *arguments):
    with jax.default_device(jax.devices("cpu")[0]):
        return function(*jax.tree.map(np.copy, arguments))


@pytest.mark.filterwarnings("error::heddle.CompileWarning")
@pytest.mark.parametrize("name", sorted(MODELS))
def test_a_program_matches_the_cpu(name):
    function, arguments = MODELS[name]("small")
    expected, results = on_cpu(function, *arguments), function(*arguments)
    # Roundings to bf16 add up through a model, so each result is judged as a whole.
    is_narrow = any(x.dtype.name == "bfloat16" for x in jax.tree.leaves(arguments))
    for result, wanted in zip(jax.tree.leaves(results), jax.tree.leaves(expected), strict=True):
        assert result.device.platform == "heddle" and wanted.device.platform == "cpu"
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        result, wanted = np.asarray(result, "d"), np.asarray(wanted, "d")
        assert np.abs(result - wanted).max() <= (2e-2 if is_narrow else 2e-5) * np.abs(wanted).max()


class Classifier(linen.Module):
    @linen.compact
    def __call__(self, images):
        x = linen.max_pool(linen.relu(linen.Conv(8, (3, 3))(images)), (2, 2), (2, 2))
        x = linen.LayerNorm()(x.reshape(len(x), -1, 8))
        x = x + linen.MultiHeadDotProductAttention(2)(x)
        x = linen.Dropout(0.1, deterministic=False)(linen.gelu(linen.Dense(16)(x)))
        return linen.Dense(4)(x.mean(1))


rng = np.random.default_rng(0)
IMAGES, LABELS = rng.standard_normal((8, 8, 8, 1)).astype("f"), rng.integers(0, 4, 8)
OPTIMISER = optax.chain(
    optax.clip_by_global_norm(1.0), optax.adamw(optax.cosine_decay_schedule(1e-2, 20))
)


def train_with_linen(platform, way):
    devices = jax.devices(platform)[: 1 if way == "jit" else 2]
    model = Classifier()

    def step(state, key, images, labels):
        def loss_of(weights):
            logits = model.apply(weights, images, rngs={"dropout": key})
            loss = optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()
            return loss if way == "jit" else jax.lax.pmean(loss, "batch")

        weights, moments = state
        loss, gradients = jax.value_and_grad(loss_of)(weights)
        if way == "pmap":
            gradients = jax.lax.pmean(gradients, "batch")
        updates, moments = OPTIMISER.update(gradients, moments, weights)
        return (optax.apply_updates(weights, updates), moments), loss

    with jax.default_device(devices[0]):
        weights = model.init(jax.random.key(0), IMAGES)
        state, batch = (weights, OPTIMISER.init(weights)), (IMAGES, LABELS)
        if way == "pmap":
            state = jax.tree.map(lambda x: jnp.stack([x, x]), state)
            batch = [x.reshape(2, -1, *x.shape[1:]) for x in batch]
            step = jax.pmap(step, "batch", in_axes=(0, None, 0, 0), devices=devices)
        elif way == "shard_map":
            mesh, specs = jax.sharding.Mesh(devices, "batch"), (P(), P(), P("batch"), P("batch"))
            step = jax.shard_map(step, mesh=mesh, in_specs=specs, out_specs=P())
        step, losses = step if way == "pmap" else jax.jit(step, donate_argnums=0), []
        for index in range(8):
            state, loss = step(state, jax.random.key(index), *batch)
            assert loss.devices() == set(devices)
            losses.append(float(loss.mean()))
    return losses


def train_with_nnx(platform):
    with jax.default_device(jax.devices(platform)[0]):
        keys = nnx.Rngs(0)
        layers = nnx.Linear(64, 16, rngs=keys), nnx.BatchNorm(16, rngs=keys), nnx.relu
        model = nnx.Sequential(*layers, nnx.Dropout(0.1, rngs=keys), nnx.Linear(16, 4, rngs=keys))
        optimiser = nnx.Optimizer(model, OPTIMISER, wrt=nnx.Param)

        @nnx.jit
        def step(model, optimiser, x):
            loss, gradients = nnx.value_and_grad(
                lambda model: optax.softmax_cross_entropy_with_integer_labels(
                    model(x), LABELS
                ).mean()
            )(model)
            optimiser.update(model, gradients)
            return loss

        return [float(step(model, optimiser, IMAGES.reshape(8, -1))) for _ in range(8)]


TRAININGS = {"nnx": train_with_nnx} | {
    way: functools.partial(train_with_linen, way=way) for way in ("jit", "shard_map", "pmap")
}


@pytest.mark.parametrize("name", TRAININGS)
def test_flax_trains_to_the_cpus_losses(name):
    losses, wanted = map(TRAININGS[name], ("heddle", "cpu"))
    print(name, "is off by", np.abs(np.divide(losses, wanted) - 1).max())
    assert losses[-1] < losses[0]
    np.testing.assert_allclose(losses, wanted, rtol=1e-4)
