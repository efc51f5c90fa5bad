"""The workloads on AMD's chips, and what their code must be like there."""

import re

import pytest
from workloads import WORKLOADS

import heddle

pytestmark = pytest.mark.filterwarnings("ignore:.*stages do not fit")


def check(run, name, **options):
    launch = WORKLOADS[name](False, "cpu")
    run(launch.kernel, launch.grid, *launch.args, **launch.constants, **launch.options | options)
    launch.check()
    return launch


def count(pattern, instructions):
    return sum(bool(re.match(pattern, each)) for each in instructions)


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(run_amd, name):
    launch, is_cdna = check(run_amd, name), run_amd.target.startswith("gfx9")
    lanes, metadata = 64 if is_cdna else 32, run_amd.code.metadata
    assert int(metadata["wavefront_size"]) == lanes
    assert int(metadata["max_flat_workgroup_size"]) == lanes * launch.options.get("num_warps", 4)
    if "BM" in launch.constants:
        loop = run_amd.code.main_loop()
        assert count("v_mfma" if is_cdna else "v_wmma", loop)
        assert run_amd.counters["loop_bank_conflicts"] == 0
        # A base that LLVM takes to differ between lanes costs a loop around each access.
        assert count("buffer_load", loop) and not count("s_cbranch_execnz|global_load", loop)


@pytest.mark.parametrize("name", ["attention_64", "attention_128"])
def test_probabilities_stay_in_their_registers(run_cdna, name):
    check(run_cdna, name, num_stages=2)
    # Whatever is stored to LDS has come straight from a load.
    loaded = set(re.findall(r"(%\w+) = tile.load ", run_cdna.tile))
    assert set(re.findall(r"tile.shared_store (%\w+)", run_cdna.tile)) <= loaded
    assert "tile.convert" not in run_cdna.tile.partition("tile.dot")[2].partition("scf.yield")[0]
    assert run_cdna.code.spills == 0


def test_only_gfx950_loads_straight_to_lds(run_cdna):
    check(run_cdna, "matmul_128x128", num_stages=2)
    loop, is_direct = run_cdna.code.main_loop(), run_cdna.target == "gfx950"
    assert count("buffer_load_dwordx4 .* lds", loop) == is_direct * count("buffer_load", loop)
    assert bool(count("ds_write", loop)) != is_direct
    assert bool(count("ds_read_b64_tr", loop)) == is_direct


@pytest.mark.parametrize(
    ("feature", "target", "name", "sign"),
    [
        ("near-accesses", "gfx942", "matmul_128x128", "buffer_load"),
        ("direct-loads", "gfx950", "matmul_128x128", "buffer_load.* lds"),
        ("register-transposes", "gfx942", "matmul_128x128", "v_perm_b32"),
        ("ping-pong", "gfx942", "matmul_128x256", "s_setprio"),
    ],
)
def test_a_feature_can_be_switched_off(runner_for, feature, target, name, sign):
    run = runner_for(target)
    check(run, name, num_stages=2)
    assert count(sign, run.code.main_loop())
    with_it = run.llvm
    check(run, name, num_stages=2, heddle_disable=feature)
    assert run.llvm != with_it


def test_a_read_before_the_wait_for_its_copy_is_reported(runner_for):
    launch = check(run := runner_for("gfx950"), "matmul_128x128", num_stages=2)
    text, removed = re.subn(r".*call void @llvm.amdgcn.s.waitcnt.*\n", "", run.llvm)
    assert removed
    with pytest.raises(heddle.KernelFault, match="missing wait"):
        heddle.amdgpu.Kernel(text).launch(launch.grid, 256, launch.args, run.shared_bytes)
