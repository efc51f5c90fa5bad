"""Takes single definitions from other people's packages, without importing those.

A name is defined when it is first used, by running the one statement that binds it. So a kernel and
its wrapper come with what they use, and the package's dependencies are never needed.
"""

import __future__

import ast
import builtins
import functools
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from h100 import SUBSTITUTES

FOLDER_VARIABLE = "HEDDLE_PRODUCTION"
DEFAULT_FOLDER = Path(__file__).resolve().parents[2] / "build" / "production"
# Autotuners, caches and dispatchers are left out.
KEPT_DECORATORS = ("triton.jit", "triton.heuristics")

# What fetch.py has to keep.
files_read: set[Path] = set()


def folder() -> Path:
    return Path(os.environ.get(FOLDER_VARIABLE, DEFAULT_FOLDER)).resolve()


def _read(path: Path) -> str:
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing: run bench/production/fetch.py")
    files_read.add(path)
    return path.read_text()


def table(path: str) -> Any:
    """A package's table of tuned configurations."""
    return json.loads(_read(folder() / path))


def _file_of(name: str) -> Path:
    stem = folder().joinpath(*name.split("."))
    return stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")


class Module:
    def __init__(self, name: str) -> None:
        self._name = name

    @functools.cached_property
    def _globals(self) -> "_Globals":
        return _Globals(self._name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if _file_of(f"{self._name}.{name}").is_file():
            return module(f"{self._name}.{name}")
        try:
            return self._globals[name]
        except KeyError as error:
            raise AttributeError(f"{self._name} does not define {name}") from error


@functools.cache
def module(name: str) -> Any:
    return Module(name)


def _import(
    name: str, scope: dict[str, Any], _: object, members: Sequence[str] | None, level: int
) -> Any:
    if level:
        parent = scope["__package__"].rsplit(".", level - 1)[0]
        return module(f"{parent}.{name}".rstrip("."))
    if (folder() / name.partition(".")[0]).is_dir():
        return module(name if members else name.partition(".")[0])
    return __import__(name, fromlist=members or ())


def _changed(node: ast.AST, **fields: Any) -> Any:
    return type(node)(**vars(node) | fields)


class _Globals(dict[str, Any]):
    def __init__(self, name: str) -> None:
        self.path = _file_of(name)
        self.statements = ast.parse(_read(self.path)).body
        super().__init__(
            __name__=name,
            __package__=name if self.path.stem == "__init__" else name.rpartition(".")[0],
            __builtins__=vars(builtins) | {"__import__": _import},
        )

    def __missing__(self, name: str) -> Any:
        if name in SUBSTITUTES:
            return self.setdefault(name, SUBSTITUTES[name])
        bindings = list(self._bindings(name, self.statements))
        if not bindings:
            raise KeyError(name)
        if isinstance(bindings[-1], ast.FunctionDef):
            self._define(bindings[-1])
        else:
            self._run(bindings[-1])
        return self[name]

    def _bindings(self, name: str, statements: list[ast.stmt]) -> Iterator[ast.stmt]:
        for statement in statements:
            match statement:
                case ast.FunctionDef() | ast.ClassDef() if statement.name == name:
                    yield statement
                case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                    if isinstance(target, ast.Name) and target.id == name:
                        yield statement
                case ast.ImportFrom(names=[ast.alias(name="*") as alias]):
                    source = _import(statement.module or "", self, None, [name], statement.level)
                    if hasattr(source, name):
                        yield _changed(statement, names=[_changed(alias, name=name)])
                case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
                    for alias in aliases:
                        if (alias.asname or alias.name.partition(".")[0]) == name:
                            yield _changed(statement, names=[alias])
                case ast.Try(body=body):
                    yield from self._bindings(name, body)
                case ast.If(test=test, body=body, orelse=otherwise):
                    # A test is evaluated only if it matters: most of them probe the machine.
                    if any(self._bindings(name, body + otherwise)):
                        yield from self._bindings(name, body if self._evaluate(test) else otherwise)

    def _define(self, definition: ast.FunctionDef) -> None:
        kept = [d for d in definition.decorator_list if ast.unparse(d).startswith(KEPT_DECORATORS)]
        self._run(_changed(definition, decorator_list=[]), annotate=bool(kept))
        function = self[definition.name]
        if kept:
            # Triton reads a kernel's globals without asking for the missing ones.
            nodes = (node for statement in definition.body for node in ast.walk(statement))
            used = {node.id for node in nodes if isinstance(node, ast.Name)}
            for name in sorted(used - set(function.__code__.co_varnames)):
                if not hasattr(builtins, name):
                    self[name]
        for decorator in reversed(kept):
            function = self._evaluate(decorator)(function)
        self[definition.name] = function

    def _evaluate(self, expression: ast.expr) -> Any:
        return eval(compile(ast.Expression(expression), self.path, "eval"), self)

    def _run(self, statement: ast.stmt, annotate: bool = False) -> None:
        flags = 0 if annotate else __future__.annotations.compiler_flag
        exec(compile(ast.Module([statement], []), self.path, "exec", flags, True), self)
