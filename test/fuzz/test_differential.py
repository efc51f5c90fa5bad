"""A short run of the differential fuzzer, and the cases that longer ones have found."""

import random
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from differential import ir, kernels, running, shrinking
from differential.kernel_reference import KernelInterpreter
from differential.reference import Undefined

import heddle


def run_seeds(seeds, targets):
    totals = Counter()
    for seed in seeds:
        case, expected = running.generate(seed, running.target_of(seed, targets))
        try:
            totals += running.check(case, expected)
        except running.Refused:
            pass
        except running.Failure as failure:
            pytest.fail(f"seed {seed}:\n{running.as_test(*shrinking.shrink(case, failure))}")
    return totals


@pytest.mark.parametrize("first", range(0, 260, 65))
def test_random_programs(first):
    totals = run_seeds(range(first, first + 65), heddle.targets())
    assert totals["kernels"] > 30 and totals["tensor programs"] > 8


def test_random_programs_have_what_is_hard_to_get_right():
    features = set()
    for seed in range(600):
        for expected in running.generate(seed, "sm_80", kernel_share=seed < 150)[1]:
            features |= expected.features
    assert features == {
        "elements changed through an alias",
        "fully masked rows",
        "loops that read what was stored",
        "offsets and bounds from memory",
    }


def test_random_programs_reach_tma_and_its_schedules():
    totals = run_seeds(range(1000, 1100), ["sm_90a"])
    assert totals.keys() >= {"TMA", "specialised warps", "persistent blocks", "clusters"}


def test_random_programs_reach_blackwells_paths():
    totals = run_seeds(range(1000, 1100), ["sm_100", "sm_100", "sm_120"])
    assert totals.keys() >= {"tensor memory", "issuers", "TMA", "persistent blocks"}


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("cases/*")), ids=lambda p: p.stem
)
def test_a_case_that_once_failed(path, target):
    case = ir.parse(path.read_text())
    found_on, case.settings["target"] = case.settings["target"], target
    with suppress(*[running.Refused] * (target != found_on)):
        running.check(case)


def test_a_case_survives_being_printed():
    for seed in range(40):
        text = str(running.generate(seed, "sm_80")[0])
        assert str(ir.parse(text)) == text


def test_a_disagreement_is_found_and_shrunk_to_its_op(monkeypatch):
    monkeypatch.setattr(KernelInterpreter, "op_scan", lambda self, op, *arrays: [*arrays])
    for seed in range(200):
        case, expected = running.generate(seed, "sm_80")
        if "tt.scan" not in str(case):
            continue
        try:
            running.check(case, expected)
        except running.Failure as failure:
            # Where the scan feeds an address, the reference also gets an array's size wrong.
            if "wrong answer" in str(failure):
                small, reason = shrinking.shrink(case, failure)
                break
    assert "tt.scan" in str(small) and len(str(small)) < len(str(case)) / 2
    with pytest.raises(running.Failure, match="wrong answer"):
        running.check(ir.parse(running.as_test(small, reason)))


def test_a_block_reads_what_its_pointers_did(target):
    """Lone loads, whose addresses and masks are odder than those of whole programs."""
    rng, raised, ran = random.Random(target), 0, 0
    while ran < 15:
        b = kernels.KernelBuilder(rng, multiplies=False)
        b.oddness = 0.4
        b.loop(16, lambda b=b: b.store(b.load(b.shape(), b.any("i8", "i16", "i64"))))
        case = b.finish(target)
        case.settings["launches"] = [b.launch(0.3)]
        with suppress(Undefined):
            running.check(case)
            raised += heddle.emit(str(case), "tile", target).count(b"tile.block ") > 1
            ran += 1
    assert raised > 3
