import json
import re

AXPY = "axpy.ttir --grid 2 --input 2 --input 256xf32=random --input 256xf32=0 --input 256"
MARKED = """.version 8.0 .target sm_80 .address_size 64
.entry k(.param .u64 out) { .reg .b64 %a; .reg .b32 %r; ld.param.u64 %a, [out]; mov.u32 %r, %tid.x;
// heddle.begin work
mad.wide.u32 %a, %r, 32, %a;
st.global.u32 [%a], %r;
// heddle.end
}"""
RUN_MARKED = "k.ptx --block 32 --input 256xi32=0"


def test_a_profile_agrees_with_the_statistics(run_heddle, tmp_path):
    table = run_heddle(f"profile {AXPY} -o page.html").stdout
    run_heddle(f"run {AXPY} --stats stats.json")
    stats = json.loads((tmp_path / "stats.json").read_text())
    total = table.splitlines()[-1].replace(",", "").split()
    assert [int(total[0]), int(total[2])] == [stats["warp_instructions"], stats["global_sectors"]]
    assert re.search(r"axpy\.ttir:\d+ +.*tt\.load", table)
    assert '"op":"load"' in (tmp_path / "page.html").read_text()


def test_ptx_is_profiled_by_its_own_lines(run_heddle, tmp_path):
    (tmp_path / "k.ptx").write_bytes(b"\xef\xbb\xbf" + MARKED.replace("\n", "\r\n").encode())
    table = run_heddle(f"profile {RUN_MARKED}").stdout
    assert re.search(r" 1 +4 +32 +\. +\. +k\.ptx:5 +st\.global\.u32 \[%a\], %r;\n", table)
    assert "k.ptx:5: note: uncoalesced: 8.0 sectors" in table


def test_a_failed_profile_leaves_no_page(run_heddle, tmp_path):
    (tmp_path / "k.ptx").write_text(MARKED)
    run_heddle("profile k.ptx --block 32 --input 8xi32=0 -o page.html", 3)
    assert not (tmp_path / "page.html").exists()
    assert "HEDDLE_PROFILE=" in run_heddle("profile script.py", 2).stderr


def test_a_trace_says_what_its_clock_counts(run_heddle, tmp_path, mock_gpu):
    (tmp_path / "k.ptx").write_text(MARKED)
    for variables, unit in ({}, "instructions"), (mock_gpu, "cycles"):
        assert unit in run_heddle(f"run {RUN_MARKED} --trace t.json", **variables).stderr
        process, _, span = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
        assert process["args"]["name"] == f"k, block [0, 0, 0], in {unit}"
        assert (span["name"], span["cat"]) == ("work", unit)
        assert span["dur"] == 2 or unit == "cycles"
    assert "ran no scope" in run_heddle(f"run {AXPY} --trace t.json").stderr
    run_heddle(f"run {AXPY} --trace-loops", 2)
