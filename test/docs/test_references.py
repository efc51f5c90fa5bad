"""What the docs point to exists."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_table_of_peers_names_real_tests_and_options():
    text = (ROOT / "docs/peers.md").read_text()
    tests = re.findall(r"`(\w+/[\w./-]+)(?:::(\w+))?`", text)
    assert len(tests) > 40
    for path, name in tests:
        assert (ROOT / "test" / path).exists(), path
        assert not name or f"def {name}(" in (ROOT / "test" / path).read_text(), name
    commands = [["heddle-opt"], ["heddle", "compile"], ["heddle", "run"]]
    usage = "".join(
        subprocess.check_output([ROOT / "build/bin" / name, *rest, "--help"], text=True)
        for name, *rest in commands
    )
    assert set(re.findall(r"`(--[\w-]+)", text)) <= set(re.findall(r"--[\w-]+", usage))
