"""Compile a `numba.cuda.jit` kernel to PTX without a driver. Importing this loads Numba."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from soac.ir.errors import DeviceError

if not hasattr(np, "row_stack"):  # numba-cuda 0.30 looks it up on import, and NumPy 2.5 has dropped it
    vars(np)["row_stack"] = np.vstack

from llvmlite import ir
from numba import cuda

if cuda.config.ENABLE_CUDASIM:
    raise DeviceError("Numba's simulator compiles nothing: unset NUMBA_ENABLE_CUDASIM")

from numba.cuda import cgutils, cudaimpl, dispatcher, types
from numba.cuda.compiler import compile_cuda, kernel_fixup
from numba.cuda.core.compiler_lock import global_compiler_lock
from numba.cuda.core.errors import NumbaError
from numba.cuda.cudadrv import nvvm
from numba.cuda.typing.templates import signature
from numba.cuda.typing.typeof import typeof

__all__ = ["Dispatcher", "NumbaType", "compile_ptx", "cuda", "is_dispatcher", "only_declaring", "type_of", "types"]

Dispatcher: TypeAlias = Any
NumbaType: TypeAlias = Any
Capability: TypeAlias = tuple[int, int]

_RESHAPE = str(Path(dispatcher.__file__).with_name("reshape_funcs.cu"))
_generic_array = cudaimpl._generic_array
_DATA = 4
"""The position of the pointer among the fields of an array."""


def is_dispatcher(thing: object) -> bool:
    return isinstance(thing, dispatcher.CUDADispatcher)


def type_of(value: object) -> NumbaType | None:
    try:
        return typeof(value)
    except (NumbaError, ValueError):
        return None


def compile_ptx(
    kernel: Dispatcher,
    name: str,
    args: Sequence[NumbaType],
    capability: Capability,
    *,
    fma: bool,
    lines: bool,
    link: bool = False,
) -> str:
    """`fma` lets a multiply and an add fuse. With `lines`, the PTX shows source lines and local arrays' bounds.

    With `link`, the CUDA C++ that the kernel calls is compiled too: Numba has `reshape` and float16 there.
    Where a kernel with `debug=True` would raise, it traps.
    """
    options = kernel.targetoptions
    with _driverless(capability, lines):
        compiled = compile_cuda(
            kernel.py_func,
            types.void,
            tuple(args),
            debug=options["debug"],
            lineinfo=lines,
            fastmath=options["fastmath"],
            nvvm_options={"fastmath": options["fastmath"], "opt": 3},
            cc=capability,
            abi_info={"abi_name": name},
        )
        library = compiled.library
        entry = library.get_function(compiled.fndesc.llvm_func_name)
        if options["debug"]:
            _trap_on_raise(entry)
        kernel_fixup(entry, debug=False)
        nvvm.set_launch_bounds(entry, options["launch_bounds"])
        # A copy: the original is part of the keys of Numba's caches, and changing it makes each later lookup slower.
        library._nvvm_options = library._nvvm_options | {"fma": fma}
        ptx = str(library.get_asm_str(cc=capability))
        if link:
            helpers = [_RESHAPE] * any(helper in ptx for helper in dispatcher.reshape_funcs)
            ptx += _linked({*library._linking_files, *(options.get("link") or ()), *helpers}, capability)
    # Numba declares a pointer to a Python environment, which no kernel uses and whose name changes from run to run.
    return re.sub(r"^\.common .*NumbaEnv.*\n", "", ptx, flags=re.MULTILINE) + "\n"


def _linked(sources: set[object], capability: Capability) -> str:
    from soac.runtime.cuda_cpp import functions_in

    return "".join(sorted(functions_in(source, capability) for source in sources))


@contextmanager
def only_declaring(capability: Capability) -> Iterator[None]:
    """Have `cuda.jit` note a kernel's signatures, where it would compile the kernel and load it on a GPU."""

    def declare(kernel: Dispatcher, args: tuple[NumbaType, ...]) -> None:
        overload = SimpleNamespace(signature=signature(types.void, *args), objectmode=False, entry_point=None)
        kernel.add_overload(overload, args)

    with _driverless(capability, lines=True), _replacing(dispatcher.CUDADispatcher, "compile", declare):
        yield


@contextmanager
def _driverless(capability: Capability, lines: bool) -> Iterator[None]:
    """A device function is compiled apart from its caller, and would ask the driver which GPU to compile for."""
    device = SimpleNamespace(compute_capability=capability)
    with (
        global_compiler_lock,
        _replacing(dispatcher, "get_current_device", lambda: device),
        _replacing(dispatcher, "compile_cuda", _compile_with_lines if lines else compile_cuda),
        _replacing(cudaimpl, "_generic_array", _separate_array if lines else _generic_array),
    ):
        yield


def _compile_with_lines(*args: object, **options: object) -> object:
    return compile_cuda(*args, **options | {"lineinfo": True})


def _separate_array(context: Any, builder: ir.IRBuilder, **spec: Any) -> ir.Value:
    """Make each `cuda.local.array` a variable of its own, so that its bounds show in the PTX.

    NVVM would keep it in registers and drop an overrun, or pack it with the others. Like Numba's own, it is made and
    filled with zeros where its function starts.
    """
    array = _generic_array(context, builder, **spec)
    if spec["addrspace"] != nvvm.ADDRSPACE_LOCAL:
        return array
    element = context.get_data_type(spec["dtype"])
    size = math.prod(spec["shape"]) * context.get_abi_sizeof(element)
    alignment = spec["alignment"] or min(size & -size, 16)
    text = f".local .align {alignment} .b8 local_array_${{:uid}}[{size}]; mov.u64 $0, local_array_${{:uid}};"
    with builder.goto_entry_block():
        address = builder.asm(ir.FunctionType(ir.IntType(64), []), text, "=l", [], side_effect=True)
        local = builder.inttoptr(address, element.as_pointer(nvvm.ADDRSPACE_LOCAL))
        data = builder.addrspacecast(local, element.as_pointer())
        cgutils.memset(builder, data, address.type(size), 0)
    return builder.insert_value(array, data, _DATA)


@contextmanager
def _replacing(owner: object, name: str, stand_in: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, stand_in)
    try:
        yield
    finally:
        setattr(owner, name, original)


def _trap_on_raise(function: ir.Function) -> None:
    """Numba's functions return a status, which is positive for an exception."""
    for block in function.blocks:
        if isinstance(ending := block.terminator, ir.Ret):
            builder, (status,) = ir.IRBuilder(block), ending.operands
            builder.position_before(ending)
            builder.debug_metadata = ending.metadata.get("dbg")
            text = "{ .reg .pred raised; setp.gt.s32 raised, $0, 0; @raised trap; }"
            builder.asm(ir.FunctionType(ir.VoidType(), [status.type]), text, "r", [status], side_effect=True)
