"""Heddle as a platform of JAX, which JAX_PLATFORMS=heddle chooses. See docs/jax.md."""

PLATFORM = "heddle"
