"""What Heddle raises. A message is lines of `file:line:col: error: ...` where a place is known."""


class CompileError(RuntimeError):
    """The program, an option or the device was refused, and nothing ran."""


class InternalError(CompileError):
    """A bug in Heddle."""


class KernelFault(RuntimeError):
    """A launch failed: a wrong argument, a bad access, an assertion or a deadlock."""


class CompileWarning(UserWarning):
    """The kernel was compiled, but not quite as asked."""
