"""The text of a `plan.func`, written by running a grid's function on values that record."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, NoReturn

from heddle.errors import CompileError

_FLOATS = {
    "fp8e4nv": "f8E4M3FN",
    "fp8e5": "f8E5M2",
    "fp8e4b8": "f8E4M3FNUZ",
    "fp8e5b16": "f8E5M2FNUZ",
    "fp8e4b15": "i8",
    "bf16": "bf16",
}


def quoted(text: str) -> str:
    """An MLIR string."""
    escaped = (chr(b) if chr(b).isalnum() and b < 128 else f"\\{b:02X}" for b in text.encode())
    return f'"{"".join(escaped)}"'


def _scalar_type(kind: str) -> str:
    return _FLOATS.get(kind) or kind.replace("fp", "f").replace("u", "i")


def _binary(op: str, reflected: bool = False) -> Callable[[Value, Any], Value]:
    def apply(self: Value, other: Any) -> Value:
        operands = [self.name, self.plan.value(other).name]
        return self.plan.add(f"arith.{op} {', '.join(operands[:: -1 if reflected else 1])} : i64")

    return apply


class Value:
    """A 64-bit integer that is known only at the call. Its operators are Python's."""

    def __init__(self, plan: PlanText, name: str) -> None:
        self.plan = plan
        self.name = name

    __add__ = __radd__ = _binary("addi")
    __mul__ = __rmul__ = _binary("muli")
    __and__ = __rand__ = _binary("andi")
    __or__ = __ror__ = _binary("ori")
    __sub__, __rsub__ = _binary("subi"), _binary("subi", reflected=True)
    __floordiv__, __rfloordiv__ = _binary("floordivsi"), _binary("floordivsi", reflected=True)
    __lshift__, __rshift__ = _binary("shli"), _binary("shrsi")

    def __mod__(self, other: Value | int) -> Value:
        return self - self // other * other

    def __neg__(self) -> Value:
        return 0 - self

    def _refuse(self, *_: object) -> NoReturn:
        raise CompileError(
            "error: an exported grid can do integer arithmetic on the kernel's arguments, but "
            "cannot compare or convert them; leave out `grid` to choose it at each call"
        )

    __bool__ = __index__ = __float__ = __truediv__ = __rtruediv__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse


class PlanText:
    """`types` are Triton's, by parameter."""

    def __init__(self, name: str, types: dict[str, str], location: str) -> None:
        self._kinds = types
        self._location = location
        self._names = {name: f"%arg{index}" for index, name in enumerate(types)}
        self._open_branches = 0
        parameters = []
        for each, kind in types.items():
            pointee = _scalar_type(kind.removeprefix("*").removeprefix("k"))
            attributes = f"{{plan.pointee = {pointee}}}" if kind[0] == "*" else ""
            parameters.append(
                f"{self._names[each]}: {self._type(each)} {attributes} "
                f"loc({quoted(each)}({location}))"
            )
        self._lines = [f"plan.func {quoted(name)}({', '.join(parameters)}) takes_grid {{"]

    def _type(self, name: str) -> str:
        kind = self._kinds[name]
        return "!llvm.ptr<1>" if kind[0] == "*" else _scalar_type(kind)

    def add(self, op: str) -> Value:
        self._lines.append(f"%{len(self._lines)} = {op}")
        return Value(self, f"%{len(self._lines) - 1}")

    def value(self, number: Any) -> Value:
        if isinstance(number, Value):
            return number
        return self.add(f"arith.constant {operator.index(number)} : i64")

    def as_integer(self, name: str) -> Value:
        if self._type(name) == "i64":
            return Value(self, self._names[name])
        op = {"*": "llvm.ptrtoint", "i": "arith.extsi", "u": "arith.extui"}[self._kinds[name][0]]
        return self.add(f"{op} {self._names[name]} : {self._type(name)} to i64")

    def launch_unless(
        self, misfits: list[Value], symbol: str, arguments: list[str], grid: list[Value]
    ) -> None:
        """Launches if every misfit is zero. All that follows is for when one is not."""
        if misfits:
            any_set, zero = functools.reduce(operator.or_, misfits), self.value(0)
            fits = self.add(f"arith.cmpi eq, {any_set.name}, {zero.name} : i64")
            self._lines.append(f"scf.if {fits.name} {{")
        types = ", ".join(map(self._type, arguments))
        self._lines.append(
            f"plan.launch @{quoted(symbol)}({', '.join(self._names[n] for n in arguments)}) "
            f"grid({', '.join(extent.name for extent in grid)}) {': ' + types if types else ''}"
        )
        if misfits:
            self._lines.append("} else {")
            self._open_branches += 1

    def finish(self) -> str:
        return "\n".join([*self._lines, "}" * self._open_branches, f"}} loc({self._location})"])
