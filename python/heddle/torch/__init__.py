"""Heddle as a back end of `torch.compile`.

PyTorch finds `backend` through the package's entry point, and imports this module only when the
back end is named. Inductor still does the tracing, the fusing and the writing of Triton kernels.
"""

from heddle.torch._backend import backend
from heddle.torch._report import Report, report

__all__ = ["Report", "backend", "report"]
