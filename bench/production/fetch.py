"""Downloads the pinned packages, and keeps those of their files that the launches read."""

import argparse
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "workloads"))

import packages
import render_inductor
from production import PRODUCTION


def members(archive: Path) -> Iterator[tuple[str, bytes]]:
    """The sources and tables of a wheel or a source distribution."""
    wanted = (".py", ".json")
    if archive.suffix == ".whl":
        with zipfile.ZipFile(archive) as wheel:
            yield from ((n, wheel.read(n)) for n in wheel.namelist() if n.endswith(wanted))
        return
    with tarfile.open(archive) as sources:
        for member in sources:
            if member.name.endswith(wanted) and (file := sources.extractfile(member)):
                yield member.name.partition("/")[2], file.read()


def write(folder: Path, name: str | Path, contents: bytes) -> None:
    path = (folder / name).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise ValueError(f"{name} is outside its package")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    kept = packages.folder()
    with tempfile.TemporaryDirectory() as temporary:
        archives, everything = Path(temporary, "archives"), Path(temporary, "all").resolve()
        pins = Path(__file__).with_name("requirements.txt")
        pip = [sys.executable, "-m", "pip", "download", "-q", "--disable-pip-version-check"]
        subprocess.run([*pip, "--no-deps", "-r", pins, "-d", archives], check=True)
        for archive in archives.iterdir():
            for name, contents in members(archive):
                write(everything, name, contents)
        render_inductor.render(everything / "inductor")

        os.environ[packages.FOLDER_VARIABLE] = str(everything)
        for make in PRODUCTION.values():
            make(False, "cpu")
        for path in packages.files_read | set(everything.glob("inductor/*")):
            write(kept, path.relative_to(everything), path.read_bytes())
        shutil.copy(pins, kept)
    print(f"The kernels are in {kept}.")


if __name__ == "__main__":
    main()
