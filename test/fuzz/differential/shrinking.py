"""Makes a failing case small: each simplification is kept if it still fails in the same way."""

import dataclasses

from .ir import MARKS, PRECISION, Block, Case, Op
from .reference import Undefined
from .running import Failure, Refused, check

EFFECTS = ("tt.store", "tt.descriptor_store", "tt.atomic_rmw")
# Their regions are simplified, where any other op's are left whole.
CONTROL = ("scf.for", "scf.if", "scf.while", "stablehlo.while", "stablehlo.case")


def rewritten(block, edits, renamed):
    """`edits` gives the ops that replace an op, by its identity."""
    ops = []
    for old in block.ops:
        for op in edits.get(id(old), [old]):
            operands = [renamed.get(x.name, x) for x in op.operands]
            regions = [rewritten(region, edits, renamed) for region in op.regions]
            ops.append(Op(op.name, operands, op.results, op.attributes, regions))
    return Block([*block.arguments], ops)


def drop_dead_code(block, used):
    for op in reversed([*block.ops]):
        has_effect = any(inner.name in EFFECTS for inner in Block([], [op]).walk())
        if op is block.ops[-1] or has_effect or any(x.name in used for x in op.results):
            for region in op.regions:
                drop_dead_code(region, used)
            used.update(x.name for x in op.operands)
        else:
            block.ops = [other for other in block.ops if other is not op]


def edited(case, edits=None, renamed=None, **settings):
    body, used = rewritten(case.body, edits or {}, renamed or {}), set()
    drop_dead_code(body, used)
    body.arguments = [x for x in body.arguments if x.name in used]
    settings = case.settings | settings
    settings["launches"] = [
        launch | {"arguments": {k: v for k, v in launch["arguments"].items() if k in used}}
        for launch in settings["launches"]
    ]
    for key in MARKS.keys() & settings.keys():
        settings[key] = [name for name in settings[key] if name in used]
    return Case(case.is_kernel, body, settings)


def simpler_settings(case):
    settings, launches = case.settings, case.settings["launches"]
    for launch in launches:
        yield edited(case, launches=[launch])
    for grid in [[1, 1], [2, 1]] * case.is_kernel:
        if grid < launches[0]["grid"]:
            yield edited(case, launches=[launches[0] | {"grid": grid}])
    for key, plain in {"disable": [], "sms": 132, "warps": 4, "stages": 3, "strategy": {}}.items():
        if key in settings:
            yield edited(case, **{key: plain})


def constant_for(case, x):
    number = "true" if x.element == "i1" else "1.0" if x.element in PRECISION else "1"
    text = f"dense<{number}>" if x.shape or not case.is_kernel else number
    text += f" : {case.type_text(x)}" * (text != "true")
    return Op(
        "arith.constant" if case.is_kernel else "stablehlo.constant", [], [x], f"value = {text}"
    )


def without(case, op):
    """Cases in which `op` is gone, or does less."""

    def changed(**fields):
        return edited(case, {id(op): [dataclasses.replace(op, **fields)]})

    if op.name in EFFECTS and not op.results:
        yield edited(case, {id(op): []})
    if op.name == "func.return":
        earlier = [x for other in case.body.ops for x in other.results if x.shape]
        yield from (changed(operands=[x]) for x in earlier + op.operands)
    if op.name == "tt.store":
        yield changed(operands=op.operands[:2])
    if op.name == "tt.load":
        yield changed(
            operands=op.operands[:1], attributes="operandSegmentSizes = array<i32: 1, 0, 0>"
        )
    if op.name == "scf.for":
        yield changed(attributes="")
        yield edited(
            case,
            {id(op): []},
            {x.name: y for x, y in zip(op.results, op.operands[3:], strict=True)},
        )
    if op.name in ("scf.for", "scf.if"):
        for region in op.regions:
            *ops, last = region.ops
            firsts = [op.operands[0], *op.operands[3:]]
            renamed = {x.name: y for x, y in zip(region.arguments, firsts, strict=False)}
            renamed |= {
                x.name: renamed.get(y.name, y)
                for x, y in zip(op.results, last.operands, strict=True)
            }
            yield edited(case, {id(op): ops}, renamed)
    if op.name == "scf.yield" and len(op.operands) > 1:
        loop = next(o for o in case.body.walk() if any(r.ops[-1] is op for r in o.regions))
        for at, same in enumerate(loop.regions[-1].arguments[-len(op.operands) :]):
            yield changed(operands=[*op.operands[:at], same, *op.operands[at + 1 :]])
    if len(op.results) == 1:
        for operand in op.operands:
            if operand.type == op.results[0].type:
                yield edited(case, {id(op): []}, {op.results[0].name: operand})
    if (
        op.operands
        and op.results
        and all(x.element[0] != "!" and min(x.shape, default=0) >= 0 for x in op.results)
    ):
        yield edited(case, {id(op): [constant_for(case, x) for x in op.results]})


def ops_of(block):
    for op in block.ops:
        for region in op.regions * (op.name in CONTROL):
            yield from ops_of(region)
        yield op


def shrink(case, failure):
    """Gives the smallest case that was found, and its failure."""

    def first_that_fails(candidates):
        for candidate in candidates:
            size = len([*candidate.body.walk()]), len(str(candidate))
            is_smaller = size < (len([*case.body.walk()]), len(str(case)))
            if not is_smaller and (
                candidate.body != case.body or candidate.settings == case.settings
            ):
                continue
            try:
                check(candidate)
            except Failure as other:
                if other.kind == failure.kind:
                    return candidate, other
            # NumPy raises if a cut has left sizes that disagree.
            except (Undefined, Refused, ValueError, IndexError):
                pass
        return None

    before = None
    while before != str(case):
        before = str(case)
        while found := first_that_fails(simpler_settings(case)):
            case, failure = found
        # From the end, where one cut frees the most.
        kept = 0
        while kept < len(ops := [*ops_of(case.body)]):
            if found := first_that_fails(without(case, ops[-1 - kept])):
                case, failure = found
            else:
                kept += 1
    return case, failure
