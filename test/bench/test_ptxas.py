"""ptxas takes the workloads' PTX without complaint, and spills no more than for stock Triton."""

import pytest
import resources
from workloads import WORKLOADS

import heddle


@pytest.mark.parametrize("target", [each for each in heddle.targets() if each.startswith("sm_")])
@pytest.mark.parametrize("workload", WORKLOADS)
def test_ptxas_is_content(workload, target):
    launch = WORKLOADS[workload](False, "cpu")
    ours = resources.assemble(resources.compile_with_heddle(launch, target).asm["ptx"], target)
    assert ours.complaints == []
    if target in ("sm_80", "sm_90a"):
        stock = resources.assemble(launch.compile_with_stock_triton(target).asm["ptx"], target)
        assert ours.spill_bytes <= stock.spill_bytes


def test_a_serialised_wgmma_is_noticed(root):
    ptx = (root / "test/inputs/serialised_wgmma.ptx").read_text()
    assert "serialized" in " ".join(resources.assemble(ptx, "sm_90a").complaints)


def test_spills_are_noticed():
    launch = WORKLOADS["attention_64"](False, "cpu")
    launch.options["maxnreg"] = 32
    starved = resources.assemble(resources.compile_with_heddle(launch, "sm_80").asm["ptx"], "sm_80")
    assert starved.registers == 32
    assert starved.spill_bytes > 0
