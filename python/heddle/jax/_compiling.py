"""From the module that JAX has lowered to an executable of the plug-in. See host/pjrt/Plugin.h."""

import json
import threading
from collections.abc import Callable, Sequence
from typing import Any

from jax._src.interpreters import mlir
from jaxlib.mlir import ir

import heddle
from heddle import _compiler
from heddle.jax import PLATFORM, _hlo
from heddle.jax._partitioning import Partitioner

# A program for one device may have these too.
_FOR_PARTITIONER = (
    _hlo.TOKEN,
    "collective_permute",
    "partition_id",
    "replica_",
    "sdy.manual_computation",
    "sdy.sharding_group",
)
# jaxlib loads its versioned dialect into a module's context, which takes a millisecond each time.
_threads = threading.local()


def compile_and_load(
    stock: Callable[..., Any],
    client: Any,
    computation: Any,
    executable_devices: Any,
    compile_options: Any = None,
    host_callbacks: Sequence[Callable[..., Any]] = (),
) -> Any:
    options = [] if compile_options is None else [compile_options]
    if client.platform != PLATFORM:
        callbacks = [host_callbacks] if host_callbacks else []
        return stock(client, computation, executable_devices, *options, *callbacks)
    if isinstance(computation, str | bytes):
        computation = ir.Module.parse(computation, mlir.make_ir_context())
    with computation.context, ir.Location.unknown():
        stand_in = _stage(computation.operation, list(executable_devices), host_callbacks)
    return stock(client, stand_in, executable_devices, *options)


def _stage(module: Any, devices: list[Any], callbacks: Sequence[Callable[..., Any]]) -> Any:
    """Compiles the module, and gives one with its signature that names the result."""
    name = module.attributes["sym_name"].value if "sym_name" in module.attributes else "main"
    simulated = devices[0].driver == "sim"
    main = _hlo.main_of(module)
    stand_in = main.type
    # JAX gives a function no line, and a fault of the whole program is reported at the function's.
    if len(ops := main.regions[0].blocks[0].operations) > 1:
        main.operation.location = ops[len(ops) - 2].location
    text = module.get_asm(enable_debug_info=True)
    partitioner = Partitioner(len(devices), callbacks, has_nccl=not simulated)
    if len(devices) > 1 or callbacks or any(word in text for word in _FOR_PARTITIONER):
        module = partitioner.run(module)
        text = module.get_asm(enable_debug_info=True)

    job = _compiler.make_job(text, devices[0].target, name, entry="main")
    job.options.defer_fallbacks = True
    job.makes_binary = not simulated
    compilation = heddle._native.compile_cached(job)
    _compiler.report(compilation.warnings, compilation.explanation)

    main = _hlo.main_of(module)
    parameters = [_describe(each) for each in main.type.inputs[: len(stand_in.inputs)]]
    results = [_describe(each) for each in main.type.results]
    for parameter, attributes in zip(parameters, _hlo.attributes_of(main, "arg"), strict=False):
        parameter["isDonated"] = any(key in attributes for key in _hlo.DONATIONS)
    for array, sharding in zip(parameters + results, partitioner.shardings, strict=False):
        array["sharding"] = list(sharding)
    description = {
        "name": name,
        "devices": [device.id for device in devices],
        "parameters": parameters,
        "results": results,
        "hostCalls": partitioner.host.calls,
    }
    serve = partitioner.host.serve if callbacks else None
    return _stand_in(
        heddle._native.pjrt_stage(json.dumps(description), compilation, serve), stand_in
    )


def _describe(tensor: Any) -> dict[str, Any]:
    return {"type": str(tensor.element_type), "extents": tensor.shape}


def _stand_in(ticket: str, signature: Any) -> Any:
    inputs, outputs = (
        [str(each).replace(_hlo.TOKEN, _hlo.TOKEN_ARRAY) for each in types]
        for types in (signature.inputs, signature.results)
    )
    parameters = ", ".join(f"%a{index}: {each}" for index, each in enumerate(inputs))
    values, types = ", ".join(f"%r{index}" for index in range(len(outputs))), ", ".join(outputs)
    text = f"""
        func.func @main({parameters}) -> ({types}) {{
          {values and values + " ="} stablehlo.custom_call @"{ticket}"()
            {{has_side_effect = true}} : () -> ({types})
          "func.return"({values}) : ({types}) -> ()
        }}"""
    if not hasattr(_threads, "context"):
        _threads.context = mlir.make_ir_context()
    return ir.Module.parse(text, _threads.context)
