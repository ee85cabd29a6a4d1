#include "kernels/mkldnn/extremes.h"

#include <atomic>
#include <cmath>

#include "framework/executor.h"
#include "kernels/cpu/strided.h"
#include "platform/parallel.h"

namespace oarlock::mkldnn {
namespace {

// Neither NaN, nor so large that a cube overflows.
bool IsModerate(const Tensor& tensor) {
  if (tensor.dtype() != DataType::kFloat32) return true;
  const auto* data = tensor.data<float>();
  std::atomic<bool> moderate = true;
  ParallelFor(tensor.numel(), kGrain, [&](int64_t begin, int64_t end) {
    int extreme = 0;
    for (int64_t i = begin; i < end; ++i) extreme |= std::abs(data[i]) < 1e12F ? 0 : 1;
    if (extreme != 0) moderate = false;
  });
  return moderate;
}

// As an op of its own on plain copies, since the CPU may have to decompose it.
void RunOnCpu(const KernelContext& run) {
  OpDesc op{.type = run.def().type, .attrs = run.call().attrs};
  Scope scope;
  for (const SlotDef& slot : run.def().inputs) {
    if (!run.Has(slot.name)) continue;
    const TensorMeta& meta = run.Input(slot.name);
    Tensor plain(meta.dtype, meta.shape);
    cpu::StridedCopy(meta.dtype, meta.shape, Strides(meta.shape), meta.strides())
        .Run(plain.mutable_raw(), {run.InputTensor(slot.name).raw()});
    *scope.Var(slot.name) = plain;
    op.inputs[slot.name] = {slot.name};
  }
  for (const SlotDef& slot : run.def().outputs) {
    if (run.HasOutput(slot.name)) op.outputs[slot.name] = {slot.name};
  }
  Operator(op).Run(scope, {});
  for (const auto& [slot, names] : op.outputs) {
    const TensorMeta& meta = run.Output(slot);
    cpu::StridedCopy(meta.dtype, meta.shape, meta.strides(), Strides(meta.shape))
        .Run(run.OutputTensor(slot).mutable_raw(), {scope.Var(slot)->tensor().raw()});
  }
}

}  // namespace

Kernel WithCpuForExtremes(Kernel kernel) {
  return [kernel = std::move(kernel)](const KernelContext& run) {
    for (const SlotDef& slot : run.def().inputs) {
      if (run.Has(slot.name) && !IsModerate(run.InputTensor(slot.name))) return RunOnCpu(run);
    }
    kernel(run);
  };
}

}  // namespace oarlock::mkldnn
