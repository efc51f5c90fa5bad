import numpy as np
import pytest

KERNEL = """.version 8.0 .target sm_80 .address_size 64
.entry k(.param .u64 out) {{ .reg .b64 %a; .reg .b32 %r; ld.param.u64 %a, [out];
{}
}}"""
RUN = "run k.ptx --block 32 --grid 2 --input 1xi32=0"


@pytest.fixture
def write_kernel(tmp_path):
    return lambda body: (tmp_path / "k.ptx").write_text(KERNEL.format(body))


def test_a_race_is_status_3_and_leaves_no_output(run_heddle, write_kernel, tmp_path):
    write_kernel("mov.u32 %r, %ctaid.x; st.global.u32 [%a], %r;")
    run_heddle(RUN, HEDDLE_CHECK="0")
    flagged = run_heddle(f"{RUN} --check -o out", 3, HEDDLE_CHECK="0")
    for done in flagged, run_heddle(RUN, 3, HEDDLE_CHECK="1"):
        assert "k.ptx:3:23: error: global-memory race" in done.stderr
        assert "offset 0 of argument 0" in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_warning_leaves_the_status_alone_and_can_be_suppressed(run_heddle, write_kernel):
    write_kernel("mov.u32 %r, %tid.x; st.global.u32 [%a], %r;")
    command = "run k.ptx --block 32 --input 1xi32=0 --device sim --check"
    assert run_heddle(command).stderr.count("warning: scatter with repeated indices") == 1
    assert run_heddle(f"{command} --suppress scalar-update,scatter").stderr == ""


def test_a_timeout_is_status_3(run_heddle, write_kernel):
    write_kernel("again: bra again;")
    assert "k.ptx:3:8: error: timeout" in run_heddle(f"{RUN} --timeout 0.01", 3).stderr


def test_on_a_gpu_a_stray_access_and_an_endless_loop_are_located(
    run_heddle, write_kernel, mock_gpu
):
    write_kernel("st.global.u32 [%a], 1;")
    assert "1xi32  min 1" in run_heddle(f"{RUN} --check", **mock_gpu).stdout
    write_kernel("st.global.u32 [%a+4], 1;")
    report = run_heddle(f"{RUN} --check", 3, **mock_gpu).stderr
    assert "k.ptx:3:1: error: out-of-bounds global store of 4 bytes" in report
    assert "offset 4 of argument 0, which has 4 bytes (kernel 'k', block [" in report
    write_kernel("again: bra again;")
    assert "k.ptx:3:8: error: timeout" in run_heddle(f"{RUN} --timeout 0.01", 3, **mock_gpu).stderr


def test_buffers_are_printed_after_a_launch(run_heddle, write_kernel, mock_gpu, tmp_path):
    np.save(tmp_path / "x.npy", np.arange(2048, dtype=np.float32))
    axpy = "run axpy.ttir --input 0.5 --input x.npy --input 16xf32=0 --input 16 -o out"
    for variables in {}, mock_gpu:
        printed = run_heddle(f"{axpy} --print-buffers", **variables).stdout
        rows = [" ".join(line.split()) for line in printed.splitlines()]
        assert rows[0] == "after 'axpy', argument 1 is 2048 x f32"
        assert rows[5:7] == ["...", "2016: " + " ".join(map(str, range(2016, 2024)))]
        assert rows[-3:-1] == ["after 'axpy', argument 2 is 16 x f32", "0: 0 0.5 1 1.5 2 2.5 3 3.5"]
    write_kernel("st.global.u32 [%a], 255;")
    assert "0: 0x000000ff\n" in run_heddle(RUN, HEDDLE_PRINT_BUFFERS="1").stdout
