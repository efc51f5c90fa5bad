"""A program with all that it takes to run it, and its text: MLIR's generic form under a comment."""

import json
import re
from dataclasses import dataclass, field

VERSION = 1
# The bits of each float's significand.
PRECISION = {"f8E5M2": 3, "f8E4M3FN": 4, "bf16": 8, "f16": 11, "f32": 24, "f64": 53}
# The settings that list parameters, and the attribute that those get.
MARKS = {"aligned": " {tt.divisibility = 16 : i32}", "donated": " {jax.buffer_donor = true}"}


def exact_up_to(element):
    return 2 ** PRECISION[element]


def width(element):
    return int(re.search(r"\d+", element)[0])


@dataclass(frozen=True)
class Value:
    name: str
    # A negative extent is that multiple of the program's one dynamic size.
    shape: tuple
    element: str
    # What the generator expects of a float's magnitude. The reference does not rely on it.
    bound: float = field(default=3, compare=False)

    @property
    def type(self):
        return self.shape, self.element


@dataclass
class Block:
    arguments: list = field(default_factory=list)
    ops: list = field(default_factory=list)

    def walk(self):
        for op in self.ops:
            yield op
            for region in op.regions:
                yield from region.walk()


@dataclass
class Op:
    name: str
    operands: list
    results: list
    attributes: str = ""
    regions: list = field(default_factory=list)

    def text_of(self, key):
        pattern = rf"\b{key} = (?:array<i\d+|dense<|#\w+<\w+ )?(.*?)(?= : |>|, [a-z]|$)"
        return (re.search(pattern, self.attributes) or ["", ""])[1]

    def numbers(self, key):
        return [int(number) for number in re.findall(r"-?\d+", self.text_of(key))]

    def number(self, key):
        return self.numbers(key)[0]


@dataclass
class Case:
    """`settings` has the target, the compiler's options, and the arguments of each launch."""

    is_kernel: bool
    body: Block
    settings: dict

    def type_text(self, value):
        extents = "".join("?x" if extent < 0 else f"{extent}x" for extent in value.shape)
        is_scalar = self.is_kernel and not value.shape
        return value.element if is_scalar else f"tensor<{extents}{value.element}>"

    def __str__(self):
        marks = {name: mark for key, mark in MARKS.items() for name in self.settings.get(key, [])}

        def types(values):
            return "(" + ", ".join(map(self.type_text, values)) + ")"

        def declared(values):
            return ", ".join(
                f"{v.name}: {self.type_text(v)}{marks.get(v.name, '')}" for v in values
            )

        def lines(block, indent):
            for op in block.ops:
                line = ", ".join(v.name for v in op.results) + " = " * bool(op.results)
                line += f'"{op.name}"({", ".join(v.name for v in op.operands)})'
                for number, region in enumerate(op.regions):
                    yield indent + ("}, {" if number else line + " ({")
                    yield f"{indent}^bb0({declared(region.arguments)}):"
                    yield from lines(region, indent + "  ")
                line = "})" if op.regions else line
                line += f" {{{op.attributes}}}" * bool(op.attributes)
                yield f"{indent}{line} : {types(op.operands)} -> {types(op.results)}"

        head = f"func public @main({declared(self.body.arguments)})"
        if not self.is_kernel:
            fields = ", ".join(f"{k} = {v}" for k, v in self.settings["strategy"].items())
            head += f" -> {types(self.body.ops[-1].operands)}"
            head += f" attributes {{fused.strategy = {{{fields}}}}}" * bool(fields)
        head = f"{'tt' if self.is_kernel else 'func'}.{head} {{"
        comment = "// case: " + json.dumps({"version": VERSION, **self.settings})
        return "\n".join([comment, head, *lines(self.body, "  "), "}", ""])


def parse(text):
    """Reads what a case prints. Any other comments are skipped."""
    settings = json.loads(re.search(r"^// case: (.*)", text, re.M)[1])
    assert settings.pop("version") == VERSION
    lines = (line.strip() for line in text.splitlines() if not line.startswith("//"))
    values = {}

    def define(name, type_text):
        extents, element = re.fullmatch(r"tensor<((?:[\d?]+x)*)(.*)>|.*", type_text).groups("")
        shape = tuple(int(extent) for extent in extents.replace("?", "-1").split("x")[:-1])
        values[name] = Value(name, shape, element or type_text)
        return values[name]

    def read_block(head):
        """Also gives the line that closes it."""
        block = Block([define(*pair) for pair in re.findall(r"(%\w+): ([^ ,)]+)", head)])
        while not (line := next(lines)).startswith("}"):
            results, name, operands = re.match(r'(.*?)"(.*?)"\((.*?)\)', line).groups()
            op = Op(name, [values[name] for name in re.findall(r"%\w+", operands)], [])
            while line.endswith("{"):
                region, line = read_block(next(lines))
                op.regions.append(region)
            op.attributes, types = re.search(r"\)(?: \{(.*)\})? : \(.* -> \((.*)\)", line).groups(
                ""
            )
            op.results = list(map(define, re.findall(r"%\w+", results), types.split(", ")))
            block.ops.append(op)
        return block, line

    head = next(lines)
    return Case(head.startswith("tt."), read_block(head)[0], settings)
