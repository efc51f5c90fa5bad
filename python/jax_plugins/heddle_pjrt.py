"""JAX imports every module in this folder before it opens its first device."""

import jax


def initialize() -> None:
    """Changes nothing unless JAX_PLATFORMS, or the option of that name, asks for Heddle."""
    if "heddle" in (jax.config.jax_platforms or "").split(","):
        from heddle.jax import _platform

        _platform.register()
