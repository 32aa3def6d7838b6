"""LLVM instructions on pointers, for intrinsics.

llvmlite is moving to opaque pointers, which do not say what they point to. So each instruction
here is told the type, and no other module emits a load or an offset.
"""

from typing import Any

from llvmlite import ir


def emit_offset(builder: Any, pointer: Any, count: Any, element: Any) -> Any:
    """Emit the address `count` items of type `element` after `pointer`."""
    return builder.gep(pointer, [count], source_etype=element)


def emit_load(builder: Any, pointer: Any, element: Any, align: int | None = None) -> Any:
    return builder.load(pointer, align=align, typ=element)


def emit_item(builder: Any, pointer: Any, index: Any, element: Any) -> Any:
    """Emit a load of pointer[index]."""
    return emit_load(builder, emit_offset(builder, pointer, index, element), element)


def emit_cast(builder: Any, pointer: Any, element: Any) -> Any:
    """Emit a cast to a pointer to `element`. An opaque pointer needs none."""
    if pointer.type.is_opaque:
        return pointer
    return builder.bitcast(pointer, ir.PointerType(element))


def emit_pointer(builder: Any, address: Any, element: Any) -> Any:
    """Emit a pointer to the `element` at an integer address."""
    return builder.inttoptr(address, ir.PointerType(element))


def emit_call(builder: Any, address: Any, returns: Any, arguments: list[Any]) -> Any:
    """Call the function at an integer address.

    llvmlite has no opaque form of this: it reads the function's type from the pointer.
    """
    function = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(builder.inttoptr(address, ir.PointerType(function)), arguments)
