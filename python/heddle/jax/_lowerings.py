"""Which of JAX's lowerings each primitive takes on Heddle."""


def register() -> None:
    """A primitive that is not named here takes the rule that JAX has for any platform."""
