"""What an AMD code object holds, as LLVM's own tools read it."""

import re
import subprocess
from dataclasses import dataclass

# Of one compute unit of CDNA.
LDS_BYTES = {"gfx90a": 64 << 10, "gfx942": 64 << 10, "gfx950": 160 << 10}
SIMDS, WAVES_PER_SIMD, VECTOR_REGISTERS, SCALAR_REGISTERS = 4, 8, 512, 800


@dataclass(frozen=True)
class Kernel:
    # The scalar fields of its metadata, without their leading dots.
    metadata: dict[str, str]
    # Its instructions, and its labels as `<L0>:`.
    lines: list[str]

    @property
    def registers(self) -> int:
        """Accumulation registers are included."""
        return int(self.metadata["vgpr_count"])

    @property
    def spills(self) -> int:
        return int(self.metadata["vgpr_spill_count"]) + int(self.metadata["sgpr_spill_count"])

    def occupancy(self, target: str, shared_bytes: int, waves: int) -> float:
        """Waves on each SIMD, if whole workgroups of so many waves are resident."""
        by_registers = min(
            WAVES_PER_SIMD,
            VECTOR_REGISTERS // round_up(self.registers, 8),
            SCALAR_REGISTERS // round_up(int(self.metadata["sgpr_count"]), 16),
        )
        lds = shared_bytes + int(self.metadata["group_segment_fixed_size"])
        return min(by_registers * SIMDS // waves, LDS_BYTES[target] // max(lds, 1)) * waves / SIMDS

    def main_loop(self) -> list[str]:
        """The instructions of the first loop that multiplies matrices, if there is one."""
        labels = {line[1:-2]: at for at, line in enumerate(self.lines) if line.startswith("<")}
        spans: list[range] = []
        for at, line in enumerate(self.lines):
            start = labels.get(line.split()[-1], at) if "branch" in line else at
            if start < at:
                while spans and spans[-1].stop > start:
                    start = min(start, spans.pop().start)
                spans.append(range(start, at + 1))
        loops = ([self.lines[at] for at in span if self.lines[at][0] != "<"] for span in spans)
        return next(filter(matrix_flops, loops), [])


def round_up(count: int, step: int) -> int:
    return max(-(-count // step), 1) * step


def matrix_flops(instructions: list[str]) -> int:
    shapes = re.findall(r"v_(?:mfma|wmma)_\w+?_(\d+)x(\d+)x(\d+)", "\n".join(instructions))
    return sum(2 * int(m) * int(n) * int(k) for m, n, k in shapes)


def run_tool(command: list[str], code_object: bytes) -> str:
    done = subprocess.run([*command, "-"], input=code_object, capture_output=True)
    if done.returncode or done.stderr:
        raise RuntimeError(f"{command[0]} rejects the code object:\n{done.stderr.decode()}")
    return done.stdout.decode()


def read(code_object: bytes, target: str) -> dict[str, Kernel]:
    """Each kernel by name. It raises unless all of the code and the metadata is valid."""
    # It prints the note as YAML only if that passes LLVM's verifier of metadata.
    notes = run_tool(["llvm-readelf-22", "--notes"], code_object)
    if not re.search(rf"amdhsa.target: +'?amdg[\w.]+-amd-amdhsa-\w*-{target}\b", notes):
        raise RuntimeError(f"the code object has no valid metadata for {target}:\n{notes}")
    options = ["--symbolize-operands", "--no-leading-addr", f"--mcpu={target}"]
    code = run_tool(["llvm-objdump-22", "-d", *options], code_object)
    if re.search(r"<unknown>|\.long|\.byte", code):
        raise RuntimeError(f"not all of the code object is instructions of {target}")

    kernels = {}
    for entry in re.split(r"\n  - ", notes.partition("amdhsa.kernels:")[2])[1:]:
        fields = dict(re.findall(r"^(?:    )?\.(\w+): +(\S+)$", entry, re.M))
        if "symbol" in fields:
            body = code.partition(f"<{fields['name']}>:\n")[2]
            body = re.split(r"^<(?!L\d+>)", body, flags=re.M)[0]
            lines = [line.partition("//")[0].strip() for line in body.splitlines()]
            kernels[fields["name"]] = Kernel(fields, list(filter(None, lines)))
    return kernels
