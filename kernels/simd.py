"""Vector kernels for the CPU, written in Python and compiled by LLVM, as Triton's are for the GPU.

A kernel is a function of `Pointer`s and `Value`s. Calling it once records its instructions. Vectors have
`LANES` numbers on every processor, and nothing is reordered, so every processor gives the same bits.
"""

import ctypes
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, Union

import numpy as np
from llvmlite import binding, ir

from relspace.kernels.tiles import LANES

TRIPLE = binding.get_process_triple()
FLOAT, INT, INDEX, BYTE = ir.FloatType(), ir.IntType(32), ir.IntType(64), ir.IntType(8)
FLOATS, INTS, BYTES = (ir.VectorType(each, LANES) for each in (FLOAT, INT, BYTE))

Operand = Union["Value", float]
_builder: ContextVar[Any] = ContextVar("builder")


def _element(kind: Any) -> Any:
    return kind.element if isinstance(kind, ir.VectorType) else kind


def _operator(on_floats: str, on_integers: str) -> Callable[["Value", Operand], "Value"]:
    def apply(left: "Value", right: Operand) -> "Value":
        name = on_floats if _element(left.type) == FLOAT else on_integers
        return Value(getattr(_builder.get(), name)(left.node, spread(right, left.type).node))

    return apply


class Value:
    """A number or a vector. The right operand of an operator takes the type of the left."""

    def __init__(self, node: Any) -> None:
        self.node, self.type = node, node.type

    __add__ = _operator("fadd", "add")
    __sub__ = _operator("fsub", "sub")
    __mul__ = _operator("fmul", "mul")
    __truediv__ = _operator("fdiv", "sdiv")

    def to(self, kind: Any) -> "Value":
        """Between integers and floats, cutting fractions off; or to narrower integers."""
        name = "sitofp" if _element(kind) == FLOAT else "fptosi" if _element(self.type) == FLOAT else "trunc"
        return Value(getattr(_builder.get(), name)(self.node, kind))

    def bits_as(self, kind: Any) -> "Value":
        return Value(_builder.get().bitcast(self.node, kind))

    def lanes(self, places: Sequence[int], other: "Value | None" = None) -> "Value":
        """Places past this vector's end are `other`'s."""
        mask = ir.Constant(ir.VectorType(INT, len(places)), list(places))
        return Value(_builder.get().shuffle_vector(self.node, (other or self).node, mask))


class Pointer:
    """The start of an array. Nothing checks its bounds."""

    def __init__(self, node: Any, element: Any) -> None:
        self.node, self.element = node, element

    def __add__(self, offset: Operand) -> "Pointer":
        node = _builder.get().gep(self.node, [spread(offset, INDEX).node], source_etype=self.element)
        return Pointer(node, self.element)

    def __getitem__(self, offset: Operand) -> Value:
        return Value(_builder.get().load((self + offset).node, typ=self.element, align=1))

    def __setitem__(self, offset: Operand, value: Value) -> None:
        """A vector fills the places from `offset` on."""
        _builder.get().store(value.node, (self + offset).node, align=1)

    def vector(self, offset: Operand) -> Value:
        kind = ir.VectorType(self.element, LANES)
        return Value(_builder.get().load((self + offset).node, typ=kind, align=1))

    def prefetch(self, offset: Operand) -> None:
        """For reading, into the second cache. Any address is allowed."""
        settings = (spread(each, INT) for each in (0, 2, 1))
        intrinsic("prefetch.p0", ir.VoidType(), Value((self + offset).node), *settings)


class Variable:
    """A value that a loop changes. It lives in a register."""

    def __init__(self, start: Value) -> None:
        with (builder := _builder.get()).goto_entry_block():
            self._place = builder.alloca(start.type)
        self.value = start

    @property
    def value(self) -> Value:
        return Value(_builder.get().load(self._place))

    @value.setter
    def value(self, new: Value) -> None:
        _builder.get().store(new.node, self._place)


def spread(value: Operand, kind: Any = FLOATS) -> Value:
    """A Python number, or a number in every lane, as a value of that type."""
    if not isinstance(value, Value):
        return Value(ir.Constant(kind, [value] * kind.count if isinstance(kind, ir.VectorType) else value))
    if value.type == kind:
        return value
    first = _builder.get().insert_element(ir.Constant(kind, None), value.node, INT(0))
    return Value(first).lanes([0] * kind.count)


def loop(start: Operand, stop: Operand, step: int = 1) -> Iterator[Value]:
    """A loop in the kernel. A loop over Python's `range` is unrolled."""
    builder, counter = _builder.get(), Variable(spread(start, INDEX))
    test, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(builder.icmp_signed("<", counter.value.node, spread(stop, INDEX).node), body, after)
    builder.position_at_end(body)
    yield counter.value
    counter.value += step
    builder.branch(test)
    builder.position_at_end(after)


def intrinsic(name: str, result: Any, *operands: Value) -> Value:
    builder, name = _builder.get(), f"llvm.{name}"
    kind = ir.FunctionType(result, [each.type for each in operands])
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return Value(builder.call(function, [each.node for each in operands]))


def fma(left: Operand, right: Operand, addend: Operand) -> Value:
    return intrinsic(f"fma.v{LANES}f32", FLOATS, spread(left), spread(right), spread(addend))


def sqrt(x: Value) -> Value:
    return intrinsic(f"sqrt.v{LANES}f32", FLOATS, x)


def _choose(order: str, left: Value, right: Operand) -> Value:
    builder, other = _builder.get(), spread(right, left.type)
    compare = builder.fcmp_ordered if _element(left.type) == FLOAT else builder.icmp_signed
    return Value(builder.select(compare(order, left.node, other.node), left.node, other.node))


minimum, maximum = functools.partial(_choose, "<"), functools.partial(_choose, ">")


def across(combine: Callable[[Value, Value], Value], x: Value) -> Value:
    """All lanes combined, in every lane."""
    for bit in range(LANES.bit_length() - 1):
        x = combine(x, x.lanes([lane ^ (1 << bit) for lane in range(LANES)]))
    return x


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant comes first."""
    return functools.reduce(
        lambda sum, each: fma(sum, x, each), coefficients[-2::-1], spread(coefficients[-1])
    )


def transposed(rows: list[Value]) -> list[Value]:
    half = LANES // 2
    zipped = [place for lane in range(LANES) for place in (lane, lane + LANES)]
    for _ in range(LANES.bit_length() - 1):
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [left.lanes(part, right) for left, right in pairs for part in (zipped[:LANES], zipped[LANES:])]
    return rows


@functools.cache
def host_features() -> frozenset[str]:
    """This processor's instruction sets, by LLVM's names."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    try:
        return frozenset(name for name, present in binding.get_host_cpu_features().items() if present)
    except RuntimeError:  # LLVM cannot tell on every system
        return frozenset()


def _machine(features: frozenset[str]) -> Any:
    host_features()
    flags = ",".join(f"+{name}" for name in sorted(features))
    return binding.Target.from_triple(TRIPLE).create_target_machine(features=flags, jit=True)


def machine_code(kernels: dict[str, Callable[..., None]], features: frozenset[str]) -> bytes:
    """Each parameter is annotated as `Annotated[Value or Pointer, its element's type]`."""
    module = ir.Module()
    for name, kernel in kernels.items():
        hints = [each.annotation for each in inspect.signature(kernel).parameters.values()]
        kinds = [(hint.__origin__ is Pointer, hint.__metadata__[0]) for hint in hints]
        signature = ir.FunctionType(ir.VoidType(), [ir.PointerType() if p else kind for p, kind in kinds])
        function = ir.Function(module, signature, name)
        _builder.set(builder := ir.IRBuilder(function.append_basic_block()))
        pairs = zip(function.args, kinds, strict=True)
        kernel(*(Pointer(node, kind) if pointer else Value(node) for node, (pointer, kind) in pairs))
        builder.ret_void()
    machine, parsed = _machine(features), binding.parse_assembly(str(module))
    parsed.triple, parsed.data_layout = machine.triple, str(machine.target_data)
    parsed.verify()
    tuning = binding.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = False
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(parsed, passes)
    return machine.emit_object(parsed)


class Library:
    """Loaded machine code. A call releases the GIL."""

    def __init__(self, code: bytes) -> None:
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine(frozenset()))
        self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self._functions: dict[str, Any] = {}

    def __call__(self, name: str, *arguments: np.ndarray | int | float) -> None:
        if name not in self._functions:
            kinds = (ctypes.c_float if isinstance(each, float) else ctypes.c_int64 for each in arguments)
            self._functions[name] = ctypes.CFUNCTYPE(None, *kinds)(self._engine.get_function_address(name))
        self._functions[name](*(x.ctypes.data if isinstance(x, np.ndarray) else x for x in arguments))
