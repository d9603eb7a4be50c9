"""A row of complex numbers that kernels treat as one value.

LLVM does not vectorise butterflies or transpositions by itself, so these are written on its portable vector
types, which it maps to whatever registers the machine has. Real and imaginary parts fill 64 bytes each.
Arrays are real and C-contiguous; places count their elements from the start and are not checked.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

BYTES = 64


class Lanes(types.Type):
    def __init__(self, real: Any) -> None:
        self.real, self.count = real, BYTES * 8 // real.bitwidth
        super().__init__(f"Lanes({real})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        part = ir.VectorType(manager.lookup(kind.real).get_value_type(), kind.count)
        super().__init__(manager, kind, ir.LiteralStructType([part, part]))


def _split(builder: Any, z: Any) -> tuple[Any, Any]:
    return builder.extract_value(z, 0), builder.extract_value(z, 1)


def _join(builder: Any, re: Any, im: Any) -> Any:
    empty = ir.LiteralStructType([re.type, im.type])(ir.Undefined)
    return builder.insert_value(builder.insert_value(empty, re, 0), im, 1)


def _shuffle(builder: Any, a: Any, b: Any, picks: Iterable[int]) -> Any:
    chosen = list(picks)
    return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), len(chosen))(chosen))


def _repeat(builder: Any, value: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, ir.IntType(32)(0))
    return _shuffle(builder, first, first, [0] * count)


class _Memory:
    """Vector loads and stores on one array."""

    def __init__(self, context: Any, builder: Any, kind: Any, array: Any) -> None:
        self.builder, self.element = builder, context.get_data_type(kind.dtype)
        self.data = context.make_array(kind)(context, builder, array).data

    def _pointer(self, at: Any, count: int) -> Any:
        vector = ir.VectorType(self.element, count)
        return self.builder.bitcast(self.builder.gep(self.data, [at]), vector.as_pointer())

    def load(self, at: Any, count: int) -> Any:
        return self.builder.load(self._pointer(at, count), align=1)

    def store(self, at: Any, vector: Any) -> None:
        self.builder.store(vector, self._pointer(at, vector.type.count), align=1)


def _primitive(returns: bool) -> Callable[[Any], Any]:
    """Make `emit(builder, count, *args)` callable in kernels, where it returns lanes or nothing.

    Arrays reach it as _Memory and integers as 64 bits. Its first argument sets the precision.
    """

    def decorate(emit: Any) -> Any:
        @type_callable(emit)
        def _typing(_: Any) -> Any:
            def typer(a: Any, b: Any = None, c: Any = None, d: Any = None) -> Any:
                kinds = [
                    types.intp if isinstance(k, types.Integer) else k for k in (a, b, c, d) if k is not None
                ]
                return (_lanes(a) if returns else types.none)(*kinds)

            return typer

        @lower_builtin(emit, types.VarArg(types.Any))
        def _lowering(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            values = [
                _Memory(context, builder, kind, value) if isinstance(kind, types.Array) else value
                for kind, value in zip(signature.args, args, strict=True)
            ]
            return emit(builder, _lanes(signature.args[0]).count, *values) or context.get_dummy_value()

        return emit

    return decorate


def _lanes(kind: Any) -> Lanes:
    return kind if isinstance(kind, Lanes) else Lanes(kind.dtype)


@_primitive(returns=True)
def load(builder: Any, count: int, tile: _Memory, at: Any) -> Any:
    """A row of a tile: its real parts, then its imaginary parts. Aim at the latter to swap the two."""
    return _join(builder, tile.load(at, count), tile.load(builder.xor(at, at.type(count)), count))


@_primitive(returns=False)
def store(builder: Any, count: int, tile: _Memory, at: Any, z: Any) -> None:
    """The reverse of `load`."""
    re, im = _split(builder, z)
    tile.store(at, re)
    tile.store(builder.xor(at, at.type(count)), im)


@_primitive(returns=True)
def load_pairs(builder: Any, count: int, array: _Memory, at: Any) -> Any:
    """Values whose real and imaginary parts alternate."""
    return _join(builder, *_unzip(builder, array.load(at, 2 * count)))


@_primitive(returns=False)
def store_pairs(builder: Any, count: int, array: _Memory, at: Any, z: Any) -> None:
    """The reverse of `load_pairs`."""
    array.store(at, _shuffle(builder, *_split(builder, z), _zipped(count)))


@_primitive(returns=True)
def load_real(builder: Any, count: int, array: _Memory, at: Any) -> Any:
    """Values with no imaginary part."""
    re = array.load(at, count)
    return _join(builder, re, re.type(None))


@_primitive(returns=False)
def store_real(builder: Any, count: int, array: _Memory, at: Any, z: Any) -> None:
    """The real parts alone."""
    array.store(at, _split(builder, z)[0])


@_primitive(returns=False)
def store_imag(builder: Any, count: int, array: _Memory, at: Any, z: Any) -> None:
    """The imaginary parts alone."""
    array.store(at, _split(builder, z)[1])


@_primitive(returns=True)
def load_times(builder: Any, count: int, array: _Memory, at: Any, factor: Any) -> Any:
    """Real values times one complex factor."""
    values = array.load(at, count)
    return _join(
        builder, *(builder.fmul(values, _repeat(builder, by, count)) for by in _split(builder, factor))
    )


@_primitive(returns=True)
def signed(builder: Any, count: int, z: Any, signs: _Memory, at: Any) -> Any:
    """Each value times an integer."""
    re, im = _split(builder, z)
    factor = builder.sitofp(signs.load(at, count), re.type)
    return _join(builder, builder.fmul(re, factor), builder.fmul(im, factor))


@_primitive(returns=True)
def signed_pairs(builder: Any, count: int, z: Any, signs: _Memory, at: Any) -> Any:
    """Each part times an integer of its own, in the order of `load_pairs`."""
    parts = zip(_split(builder, z), _unzip(builder, signs.load(at, 2 * count)), strict=True)
    return _join(builder, *(builder.fmul(part, builder.sitofp(by, part.type)) for part, by in parts))


@_primitive(returns=True)
def mirrored(builder: Any, count: int, z: Any) -> Any:
    """What `load_pairs` would give on the reversed array."""
    re, im = (_shuffle(builder, part, part, reversed(range(count))) for part in _split(builder, z))
    return _join(builder, im, re)


@_primitive(returns=True)
def times_i(builder: Any, count: int, z: Any) -> Any:
    re, im = _split(builder, z)
    return _join(builder, builder.fneg(im), re)


@_primitive(returns=True)
def zeros(builder: Any, count: int, like: _Memory) -> Any:
    part = ir.VectorType(like.element, count)(None)
    return _join(builder, part, part)


@_primitive(returns=False)
def transpose(
    builder: Any, count: int, source: _Memory, reads: _Memory, target: _Memory, writes: _Memory
) -> None:
    """Transpose the square of real numbers whose rows start at `reads` to the rows that start at `writes`."""

    def place(table: _Memory, i: int) -> Any:
        return builder.load(builder.gep(table.data, [ir.IntType(64)(i)]))

    rows = [source.load(place(reads, i), count) for i in range(count)]
    step = count // 2
    while step:  # swap the off-diagonal quarters of ever smaller squares
        low = [count + j - step if j & step else j for j in range(count)]
        for i in (i for i in range(count) if not i & step):
            a, b = rows[i], rows[i + step]
            rows[i], rows[i + step] = (_shuffle(builder, a, b, [j + by for j in low]) for by in (0, step))
        step //= 2
    for i, row in enumerate(rows):
        target.store(place(writes, i), row)


@_primitive(returns=False)
def prefetch(builder: Any, count: int, array: _Memory, at: Any) -> None:
    """Start to fetch a cache line that the processor could not foresee. Any place is harmless."""
    pointer, flag = builder.bitcast(builder.gep(array.data, [at]), cgutils.voidptr_t), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, flag, flag, flag])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [pointer, flag(0), flag(2), flag(1)])  # for reading, into the second level, data


def _unzip(builder: Any, pairs: Any) -> list[Any]:
    return [_shuffle(builder, pairs, pairs, range(first, pairs.type.count, 2)) for first in (0, 1)]


def _zipped(count: int) -> list[int]:
    return [i // 2 + i % 2 * count for i in range(2 * count)]


def _arithmetic(function: Any, right: Any) -> Any:
    """Define `function` for lanes on its left and a `right` of the same precision on its right."""

    @type_callable(function)
    def _typing(_: Any) -> Any:
        return lambda a, b: a if isinstance(a, Lanes) and isinstance(b, right) else None

    return lower_builtin(function, Lanes, right)


@_arithmetic(operator.add, Lanes)
def _add(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _join(builder, *map(builder.fadd, _split(builder, args[0]), _split(builder, args[1])))


@_arithmetic(operator.sub, Lanes)
def _subtract(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _join(builder, *map(builder.fsub, _split(builder, args[0]), _split(builder, args[1])))


@_arithmetic(operator.mul, types.Float)
def _scale(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    factor = _repeat(builder, args[1], signature.args[0].count)
    return _join(builder, *(builder.fmul(part, factor) for part in _split(builder, args[0])))


@_arithmetic(operator.mul, types.Complex)
@_arithmetic(operator.mul, Lanes)
def _multiply(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    (a, b), (c, d) = _split(builder, args[0]), _split(builder, args[1])
    if isinstance(signature.args[1], types.Complex):
        c, d = (_repeat(builder, part, signature.args[0].count) for part in (c, d))
    times = builder.fmul
    return _join(builder, builder.fsub(times(a, c), times(b, d)), builder.fadd(times(a, d), times(b, c)))
