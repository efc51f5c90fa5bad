"""Compiles a JAX function to an object file, links it into op.cpp, and calls that from PyTorch.

python call_op.py FOLDER, with Heddle's lib/pkgconfig on PKG_CONFIG_PATH
"""

import shlex
import subprocess
import sys
from pathlib import Path

import jax
import torch

import heddle


def build(folder: Path) -> Path:
    [rows] = jax.export.symbolic_shape("rows")
    shapes = [jax.ShapeDtypeStruct(shape, "float32") for shape in [(rows, 32), (32, 96), (96, 32)]]
    mlp = jax.jit(lambda x, up, down: jax.nn.relu(x @ up) @ down)
    heddle.export(jax.export.export(mlp)(*shapes), folder / "mlp.o")

    def configured(*options: str) -> list[str]:
        command = ["pkg-config", *options, "heddle-simulator"]
        return shlex.split(subprocess.check_output(command, text=True))

    pytorch, library = Path(torch.__file__).parent, folder / "op.so"
    command = ["c++", "-std=c++20", "-shared", "-fPIC", f"-I{folder}", f"-I{pytorch}/include"]
    command += [str(Path(__file__).with_name("op.cpp")), f"{folder}/mlp.o", "-o", str(library)]
    command += [*configured("--cflags", "--libs"), f"-L{pytorch}/lib", "-ltorch_cpu", "-lc10"]
    subprocess.run([*command, f"-Wl,-rpath,{configured('--variable=prefix')[0]}/lib"], check=True)
    return library


def main(folder: Path) -> None:
    torch.ops.load_library(build(folder))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    x, up, down = (torch.randn(shape, device=device) for shape in [(50, 32), (32, 96), (96, 32)])
    y = torch.ops.heddle_example.mlp(x, up, down)
    torch.testing.assert_close(y, torch.relu(x @ up) @ down, rtol=1e-4, atol=1e-3)
    print(f"torch.ops.heddle_example.mlp is right on the {device}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
