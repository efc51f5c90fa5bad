"""The checker is silent on code that is right, and speaks when any of its synchronisation goes."""

import re

import pytest
import torch
from workloads import WORKLOADS

import heddle

pytestmark = [
    pytest.mark.parametrize("target", ["sm_80", "sm_90a"]),
    pytest.mark.filterwarnings("error::heddle.KernelWarning"),
]

SYNCHRONISATION = re.compile(
    r"\b(bar|barrier|fence|cp\.async\.(commit|wait)|wgmma\.(fence|commit|wait))[._][^;]*;"
)


@pytest.fixture(autouse=True)
def _checked(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setenv("HEDDLE_CHECK", "1")


@pytest.mark.parametrize("name", WORKLOADS)
def test_no_alarm_on_our_code(name, target):
    launch = WORKLOADS[name](False, "cpu")
    with heddle.triton.activate(target, "sim"):
        launch.run()
    launch.check()


def is_redundant(ptx, found):
    """The two kinds of mutant that are still right. Neither may be inside a loop."""
    before, after = ptx[: found.start()], ptx[found.end() :]
    if any(f"\n{label}:" in before for label in re.findall(r"\bbra(?:\.uni)?\s+(\S+);", after)):
        return False
    # After a pipelined loop. Copies for iterations past the last are skipped, so none is in flight.
    if re.fullmatch(r"cp\.async\.wait_group\s+0;", found[0]):
        return "bra" in before
    # After the store of attention's Q. The loops have their own, before any product reads it.
    return found[0].startswith("fence.proxy") and "fence.proxy" in after.partition("wgmma.mma")[0]


@pytest.mark.parametrize("name", ["matmul_128x128", "attention_64", "softmax", "transpose"])
def test_each_barrier_wait_and_fence_of_ours_is_missed(name, target):
    launch = WORKLOADS[name](False, "cpu")
    with heddle.triton.activate(target, "sim"):
        compiled = launch.kernel[launch.grid](*launch.args, **launch.constants, **launch.options)
    ptx, metadata = compiled.asm["ptx"], compiled.metadata

    reported, survivors = [], []
    for found in SYNCHRONISATION.finditer(ptx):
        mutant = heddle.ptx.Kernel(ptx[: found.start()] + ptx[found.end() :])
        try:
            mutant.launch(launch.grid, 32 * metadata.num_warps, launch.args, metadata.shared)
        except (heddle.KernelFault, heddle.KernelWarning) as report:
            reported.append(str(report))
        else:
            launch.check()
            survivors.append(found)

    assert [found[0] for found in survivors if not is_redundant(ptx, found)] == []
    assert reported
    for report in reported:
        assert re.search("race:|missing (wait|proxy fence|wgmma.fence)|while in use", report)
