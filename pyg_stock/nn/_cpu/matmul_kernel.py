"""A float32 matrix product that Numba kernels can call on blocks that sit in the cache.

A BLAS call packs its operands and brings its own threads, which costs more than it saves at this
size. LLVM does not find the register tiling by itself, so one tile is spelt out in its portable
vector types, which it lowers to AVX or NEON.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pyg_stock._jit import jit

LANES = 16
"""Columns of a tile. The result's width must be a multiple of this."""

MATRIX = types.float32[:, :]


def _tile(rows: int) -> Any:
    """``matmul`` for the ``rows`` x ``LANES`` entries at (``row``, ``column``), in registers."""
    vector = ir.VectorType(ir.FloatType(), LANES)
    everywhere = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        out, start, a, b = (context.make_array(MATRIX)(context, builder, arg) for arg in args[:4])
        row, column = args[4:]

        def entry(matrix: Any, i: Any, j: Any, kind: Any = vector) -> Any:
            down, across = cgutils.unpack_tuple(builder, matrix.strides)
            offset = builder.add(builder.mul(i, down), builder.mul(j, across))
            return cgutils.pointer_add(builder, matrix.data, offset, kind.as_pointer())

        indices = [builder.add(row, row.type(i)) for i in range(rows)]
        sums = [
            cgutils.alloca_once_value(builder, builder.load(entry(start, i, column), align=4))
            for i in indices
        ]
        with cgutils.for_range(builder, builder.extract_value(a.shape, 1)) as k:
            right = builder.load(entry(b, k.index, column), align=4)
            for i, total in zip(indices, sums, strict=True):
                scalar = builder.load(entry(a, i, k.index, vector.element))
                left = builder.insert_element(vector(ir.Undefined), scalar, ir.IntType(32)(0))
                left = builder.shuffle_vector(left, left, everywhere)
                product = builder.fmul(left, right, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for i, total in zip(indices, sums, strict=True):
            builder.store(builder.load(total), entry(out, i, column), align=4)

    def tile(_: Any, out: Any, start: Any, a: Any, b: Any, row: Any, column: Any) -> Any:
        return types.void(MATRIX, MATRIX, MATRIX, MATRIX, types.intp, types.intp), generate

    return intrinsic(tile)


# Six rows fill 12 of AVX2's 16 registers with sums.
_six_rows, _two_rows, _one_row = _tile(6), _tile(2), _tile(1)


@jit(types.void(MATRIX, MATRIX, MATRIX, MATRIX))
def matmul(out: np.ndarray, start: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    """``out = start + a @ b``. All but ``a`` have contiguous rows; ``start`` may be ``out``."""
    rows, columns = out.shape
    for column in range(0, columns, LANES):
        for row in range(0, rows - 5, 6):
            _six_rows(out, start, a, b, row, column)
        for row in range(rows - rows % 6, rows - 1, 2):
            _two_rows(out, start, a, b, row, column)
        if rows % 2:
            _one_row(out, start, a, b, rows - 1, column)
