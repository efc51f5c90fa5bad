"""The loads and the main loops of a kernel, from either compiler's PTX or AMD assembly."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import PurePath

# The ways in which data comes from global memory. Only the last makes a thread wait.
WAYS = {
    "TMA": r"cp\.async\.bulk(?!\.prefetch)\S*\.shared::c\w+\.global",
    "cp.async": r"cp\.async\.c[ag]",
    "LDS": r"global_load_lds|buffer_load.* lds",
    "ld": r"ld(\.\w+)*\.global|(global|buffer|flat)_load(?!_lds|.* lds)",
}
# AMD's scalar loads are no way above, because they also fetch the kernel's arguments.
SYNCHRONOUS = WAYS["ld"] + "|s_load"
MATRIX = r"wgmma\.mma_async|tcgen05\.mma|mma\.sync|v_mfma|v_wmma"
BARRIER = r"(bar|barrier)(\.cta)?\.(sync|red)|s_barrier"
BRANCH = r"(bra(\.uni)?|s_c?branch\w*)\s+(?P<label>[\w$.]+)"
REGISTER = r"%\w+"
LEAVES = r"(bra|s_branch|ret|exit|trap|s_endpgm)\b"


@dataclass(frozen=True)
class Instruction:
    text: str  # without its guard
    guarded: bool
    place: str  # "file:line"

    @property
    def way(self) -> str | None:
        return next((way for way, pattern in WAYS.items() if re.match(pattern, self.text)), None)


@dataclass
class Block:
    label: str = ""
    instructions: list[Instruction] = field(default_factory=list)


def count(pattern: str, instructions: list[Instruction]) -> int:
    return sum(bool(re.match(pattern, each.text)) for each in instructions)


def awaited_loads(iteration: list[Instruction]) -> int:
    """The loads whose results the same iteration needs. On AMD, all of them."""
    awaited = 0
    for index, load in enumerate(iteration):
        if not re.match(SYNCHRONOUS, load.text):
            continue
        held, is_needed = set(re.findall(REGISTER, load.text.partition("[")[0])), False
        for later in iteration[index + 1 :]:
            written, _, read = re.sub(
                r"^(\S+\s+\{.*?\}|\S+\s+%\w+)", r"\1|", later.text
            ).rpartition("|")
            reads = not held.isdisjoint(re.findall(REGISTER, read))
            if reads and later.text.startswith("mov"):
                held.update(re.findall(REGISTER, written))
            else:
                is_needed |= reads
        awaited += is_needed or not held
    return awaited


class Assembly:
    def __init__(self, text: str) -> None:
        files = dict(re.findall(r'\.file\s+(\d+)\s+(?:"[^"\n]*" +)?"([^"\n]*)"', text))
        self.blocks, place = [Block()], ""
        # A semicolon ends a statement of PTX, and starts a comment for AMD.
        text = re.sub(r"//.*", "", text).replace(";", "\n") if ".entry" in text else text
        for line in re.sub(r";.*", "", text).splitlines():
            line = line.strip().lstrip("{").strip()
            if located := re.match(r"\.loc\s+(\d+)\s+(\d+)", line):
                place = f"{PurePath(files[located[1]]).name}:{located[2]}"
            elif labelled := re.match(r"([\w$.]+):(?!:)\s*", line):
                self.blocks.append(Block(labelled[1]))
                line = line[labelled.end() :]
            if parts := re.match(r"(@\S+\s+)?([a-z].*)", line):
                self.blocks[-1].instructions.append(Instruction(parts[2], bool(parts[1]), place))
                if re.match(f"{BRANCH}|{LEAVES}", parts[2]):
                    self.blocks.append(Block())
        # Beside TMA, a line has plain loads for a tile whose indices wrap. They never run here.
        by_tma = {x.place for block in self.blocks for x in block.instructions if x.way == "TMA"}
        for block in self.blocks:
            block.instructions = [
                x for x in block.instructions if x.way != "ld" or x.place not in by_tma
            ]
        self.instructions = [each for block in self.blocks for each in block.instructions]

    def loads(self) -> dict[str, list[str]]:
        """For each line of source that loads, the ways that it takes."""
        ways = defaultdict(set)
        for instruction in self.instructions:
            if way := instruction.way:
                ways[instruction.place].add(way)
        return {place: [way for way in WAYS if way in taken] for place, taken in ways.items()}

    def main_loops(self) -> list[list[Instruction]]:
        """The innermost loops that multiply matrices, or else those that load."""
        loops = {
            frozenset(loop): [each for block in loop for each in self.blocks[block].instructions]
            for loop in self._loops()
        }
        for pattern in (MATRIX, "|".join(WAYS.values())):
            if found := [loop for loop, body in loops.items() if count(pattern, body)]:
                return [loops[loop] for loop in found if not any(inner < loop for inner in found)]
        return []

    def _successors(self) -> list[list[int]]:
        labelled = defaultdict(list)
        for index, block in enumerate(self.blocks):
            labelled[block.label].append(index)
        successors = []
        for index, block in enumerate(self.blocks):
            following = [index + 1] if index + 1 < len(self.blocks) else []
            for last in block.instructions[-1:]:
                if re.match(LEAVES, last.text) and not last.guarded:
                    following = []
                if branch := re.match(BRANCH, last.text):
                    # Inline assembly repeats its labels, each time in a scope of its own.
                    following.append(min(labelled[branch["label"]], key=lambda at: abs(at - index)))
            successors.append(following)
        return successors

    def _loops(self) -> list[list[int]]:
        """The blocks of each natural loop, in an iteration's order, which is not the text's."""
        successors = self._successors()
        predecessors, latches = defaultdict(list), defaultdict(list)
        path, seen, finished = {0: iter(successors[0])}, {0}, []
        while path:
            block = next(reversed(path))
            if (following := next(path[block], None)) is None:
                del path[block]
                finished.append(block)
                continue
            predecessors[following].append(block)
            if following in path:
                latches[following].append(block)
            elif following not in seen:
                seen.add(following)
                path[following] = iter(successors[following])

        loops = []
        for header, pending in latches.items():
            members = {header}
            while pending:
                if (block := pending.pop()) not in members:
                    members.add(block)
                    pending += predecessors[block]
            loops.append([block for block in reversed(finished) if block in members])
        return loops
