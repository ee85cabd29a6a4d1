#pragma once

#include "operators/complex.h"
#include "operators/declare.h"
#include "operators/moves.h"

// The vocabulary of batches of matrices, which lie along the last two axes.
namespace oarlock {

inline constexpr DataTypes kInexact = kFloats | kComplexes;

inline int64_t RowsOf(const Shape& shape) { return shape[shape.size() - 2]; }
inline Shape BatchOf(const Shape& shape) { return Dims(shape, 0, std::ssize(shape) - 2); }
// The same batch, with other last axes.
inline Shape Batched(const Shape& shape, const Shape& last) {
  return Concatenated(BatchOf(shape), last);
}
// The length of the diagonal.
inline int64_t ShorterSide(const Shape& shape) { return std::min(RowsOf(shape), shape.back()); }

inline const TensorMeta& SquareInput(const ShapeContext& ctx, std::string_view slot) {
  const TensorMeta& x = ctx.InputOfRank(slot, 2, kMaxRank);
  OARLOCK_CHECK(MayEqual(RowsOf(x.shape), x.shape.back()), "input ", slot,
                " must hold square matrices, but got ", x);
  return x;
}

inline Value Adjoint(Value x) { return Conj(SwapLastAxes(x)); }
inline Value TakeRows(Value x, int64_t start, int64_t count) {
  return SliceAxis(x, x.rank() - 2, start, count);
}
inline Value TakeColumns(Value x, int64_t start, int64_t count) {
  return SliceAxis(x, x.rank() - 1, start, count);
}
// A batch of vectors as matrices.
inline Value AsRow(Value x) { return Reshape(x, Spliced(x.shape(), x.rank() - 1, 0, {1})); }
inline Value AsColumn(Value x) { return Reshape(x, Concatenated(x.shape(), {1})); }

inline Value OnDiagonal(const Builder& b, Value x) {
  return Equal(Counting(b, RowsOf(x.shape()), 1), Counting(b, x.shape().back()));
}
// One identity matrix of x's size.
inline Value Identity(const Builder& b, Value x) { return Cast(OnDiagonal(b, x), x.dtype()); }
// The diagonals of square matrices, as rows.
inline Value DiagonalRow(const Builder& b, Value x) {
  return Sum(Where(OnDiagonal(b, x), x, 0), {x.rank() - 2});
}

// Zeros in the other triangle, and if `strict` on the diagonal too.
inline Value Triangle(const Builder& b, Value x, bool upper, bool strict = false) {
  const Value row = Counting(b, RowsOf(x.shape()), 1);
  const Value column = Counting(b, x.shape().back());
  return Where(Less(upper ? row : column, (upper ? column : row) + (strict ? 0 : 1)), x, 0);
}

// x^-1 y, of which only one triangle of x is read.
inline Value SolveTriangle(Value x, Value y, bool upper, bool unit = false) {
  return Call("triangular_solve", {x, y}, {{"upper", upper}, {"unitriangular", unit}});
}

// The gradient of one of several outputs.
inline Value GradOrZeros(const Builder& b, std::string_view output) {
  const Value given = b.Grad(output);
  return given ? given : Full(b, b.In(output).shape(), b.In(output).dtype(), 0);
}

}  // namespace oarlock
