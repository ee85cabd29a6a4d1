// Kernels that make, merge and expand SelectedRows.
#include <algorithm>

#include "kernels/cpu/indices.h"
#include "kernels/cpu/strided.h"
#include "kernels/cpu/types.h"
#include "platform/parallel.h"

namespace oarlock::cpu {
namespace {

// Adds each row of `from` to the row of `to` that `rows` names. Rows may repeat, so threads share
// out the columns.
template <class T>
void AddRows(const T* from, const Ints& rows, int64_t width, T* to) {
  ParallelFor(width, 16 + GrainFor(std::ssize(rows)), [&](int64_t begin, int64_t end) {
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      T* row = to + rows[i] * width;
      for (int64_t k = begin; k < end; ++k) row[k] += from[i * width + k];
    }
  });
}

void SelectRows(const KernelContext& ctx) {
  SelectedRows& out = ctx.OutputVariable("Out").mutable_selected_rows();
  out.rows = ctx.InputTensor("Index").ToInts();
  for (const int64_t row : out.rows) CheckedIndex(row, out.height);
  CopyBytes(out.value.mutable_raw(), ctx.InputTensor("X").raw(), out.value.bytes());
}

template <class T>
void ToDense(const KernelContext& ctx) {
  FillZeros(ctx.OutputTensor("Out"));
  AddRows(ctx.In<T>("X"), CheckedRows(ctx, "X"), RowSize(ctx.Input("X")), ctx.Out<T>("Out"));
}

template <class T>
void MergeRows(const KernelContext& ctx) {
  Ints merged;
  for (size_t i = 0; i < ctx.Count("X"); ++i)
    merged = Concatenated(std::move(merged), CheckedRows(ctx, "X", i));
  std::sort(merged.begin(), merged.end());
  merged.erase(std::unique(merged.begin(), merged.end()), merged.end());
  Shape shape = ctx.Output("Out").shape;
  shape[0] = std::ssize(merged);
  FillZeros(ctx.AllocateOutput("Out", shape));
  for (size_t i = 0; i < ctx.Count("X"); ++i) {
    Ints positions = ctx.InputVariable("X", i).selected_rows().rows;
    if (positions.empty()) continue;
    for (int64_t& row : positions)
      row = std::lower_bound(merged.begin(), merged.end(), row) - merged.begin();
    AddRows(ctx.InputTensor("X", i).data<T>(), positions, RowSize(ctx.Output("Out")),
            ctx.Out<T>("Out"));
  }
  ctx.OutputVariable("Out").mutable_selected_rows().rows = std::move(merged);
}

void RowMask(const KernelContext& ctx) {
  FillZeros(ctx.OutputTensor("Out"));
  bool* mask = ctx.Out<bool>("Out");
  for (const int64_t row : CheckedRows(ctx, "X")) mask[row] = true;
}

}  // namespace

OARLOCK_REGISTER() {
  RegisterKernel("prim.select_rows", kCpu, kAnyType, "copy", SelectRows);
  RegisterKernel("prim.row_mask", kCpu, kAnyType, "loop", RowMask);
  RealTypes::Register("prim.to_dense", "loop", OARLOCK_FOR_TYPE(ToDense));
  FloatTypes::Register("prim.merge_rows", "loop", OARLOCK_FOR_TYPE(MergeRows));
}

}  // namespace oarlock::cpu
