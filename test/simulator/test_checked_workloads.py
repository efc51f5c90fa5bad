"""The checker is silent on code that is right, and speaks when any of its synchronisation goes."""

import re

import pytest
import torch
import triton
from workloads import WORKLOADS

import heddle

pytestmark = [
    pytest.mark.parametrize("target", ["sm_80", "sm_90a"]),
    pytest.mark.filterwarnings("error::heddle.KernelWarning"),
]

# A statement with its guard. A wait on an mbarrier goes with the branch that repeats it.
SYNCHRONISATION = re.compile(
    r"(?:@!?%?\w+\s+)?\b(mbarrier\.try_wait[^;]*;[^;]*|(?:bar|barrier|fence|mbarrier"
    r"|cp\.async\.(?:bulk\.)?(?:commit|wait)|cp\.async\.bulk\.tensor\.\dd\.shared"
    r"|wgmma\.(?:fence|commit|wait))[._:][^;]*);"
)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", WORKLOADS)
def test_no_alarm_on_our_code(name, target):
    launch = WORKLOADS[name](False, "cpu")
    with heddle.triton.activate(target, "sim"):
        launch.run()
    launch.check()


def is_redundant(ptx, found):
    """The kinds of mutant that run and are still right."""
    before, statement, after = ptx[: found.start()], found[1], ptx[found.end() :]
    *_, previous = "", *SYNCHRONISATION.findall(before)
    if statement.startswith("fence.proxy"):
        # It shows new mbarriers to TMA, as the ISA asks and the checker does not. Or it
        # follows the store of attention's Q, and the loops have their own before any MMA.
        return previous.startswith("mbarrier.init") or (
            not in_inner_loop(ptx, found) and "fence.proxy" in after.partition("wgmma.mma")[0]
        )
    if in_inner_loop(ptx, found):
        return False
    if statement.startswith("bar.warp.sync"):
        # Before the release of attention's Q. Whole warps read it, by `ldmatrix`, before the loop.
        return previous.startswith("fence.proxy") and "ldmatrix" in ptx
    if re.fullmatch(r"cp\.async\.wait_group\s+0", statement):
        # After a pipelined loop. Copies for iterations past the last are skipped.
        return "bra" in before
    if statement.startswith("bar.sync") and re.fullmatch(r"cp\.async\.wait_group\s+0", previous):
        # It guards the epilogue's buffer, which lies on only some stages: not on this run's last.
        return "st.shared" in after.partition("bar.sync")[0]
    if statement.startswith(("wgmma.commit", "wgmma.wait")):
        # Of a loop's last MMA. The next loop's wait retires it too, unless that is empty.
        return "wgmma.wait" in after.partition("wgmma.mma")[2]
    # It takes the turn that two warpgroups leave over, so that the block ends with none pending.
    return (
        statement.startswith("bar.sync")
        and not SYNCHRONISATION.search(after)
        and "bar.arrive" in before
    )


def in_inner_loop(ptx, found):
    """Whether the innermost loop around it holds no other, but for waits on mbarriers."""
    labels = {label[1]: label.start() for label in re.finditer(r"(?m)^(\$L\w+):", ptx)}
    jumps = [(labels[jump[1]], jump.end()) for jump in re.finditer(r"bra\S*\s+(\$L\w+);", ptx)]
    loops = [(start, end) for start, end in jumps if start < end]
    return any(
        start < found.start() < end and sum(start <= other < end for other, _ in loops) == 1
        for start, end in loops
    )


@pytest.mark.parametrize(
    "name",
    ["matmul_128x128", "matmul_128x256", "attention_64", "attention_128", "softmax", "transpose"],
)
def test_each_barrier_wait_and_fence_of_ours_is_missed(name, target, monkeypatch):
    launch = WORKLOADS[name](False, "cpu")
    # A hook keeps each launch in Triton's own code, which looks up `compiled.function` every time.
    monkeypatch.setattr(launch.kernel, "pre_run_hooks", [lambda *args, **options: None])
    # With so few multiprocessors, each persistent block takes several tiles.
    with heddle.triton.activate(target, "sim", sim_sms=2):
        compiled = launch.kernel[launch.grid](*launch.args, **launch.constants, **launch.options)
        ptx, placement = (
            compiled.asm["ptx"],
            triton.runtime.driver.active.get_current_device().placement,
        )

        def report_with(found, replacement):
            """The text keeps its length, so it can be changed inside the bundle."""
            mutant = ptx[: found.start()] + replacement.ljust(len(found[0])) + ptx[found.end() :]
            bundle = compiled.asm["jit"].replace(ptx.encode(), mutant.encode())
            # With many, each of the tiles is some block's first.
            for each in (placement, heddle._native.Placement("sim", target, 0, 132)):
                monkeypatch.setattr(compiled, "function", each.load(bundle, compiled.name))
                try:
                    launch.run()
                except (heddle.KernelFault, heddle.KernelWarning) as report:
                    return str(report)
                launch.check()
            return None

        reports = {found: report_with(found, "") for found in SYNCHRONISATION.finditer(ptx)}
        survivors = [
            found for found, report in reports.items() if not report and report_with(found, "trap;")
        ]

    assert [found[0] for found in survivors if not is_redundant(ptx, found)] == []
    reported = {found[1]: report for found, report in reports.items() if report}
    assert reported
    for report in reported.values():
        assert re.search(
            "race:|missing |while in use|mbarrier|deadlock|divergent|has exited", report
        )
    if target == "sm_90a" and name.startswith(("matmul", "attention")):
        for kind in "cp.async.bulk.tensor", "mbarrier.try_wait", "mbarrier.arrive", "bar.", "fence":
            assert any(statement.startswith(kind) for statement in reported)
