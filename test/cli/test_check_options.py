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
    run_heddle(RUN)
    for done in run_heddle(f"{RUN} --check -o out", 3), run_heddle(RUN, 3, HEDDLE_CHECK="1"):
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


@pytest.mark.parametrize("option", ["--check", "--timeout 60"])
def test_on_a_gpu_they_are_refused(run_heddle, write_kernel, mock_gpu, option):
    write_kernel("")
    assert "choose the simulator" in run_heddle(f"{RUN} {option}", 1, **mock_gpu).stderr
    run_heddle(f"{RUN} {option} --device sim", **mock_gpu)
