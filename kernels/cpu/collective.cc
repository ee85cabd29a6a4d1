// Kernels that hand their tensors to the Communicator.
#include "kernels/cpu/collective.h"

#include <algorithm>

#include "framework/communicator.h"
#include "framework/kernel.h"
#include "framework/program.h"

namespace oarlock::cpu {
namespace {

using Body = void (*)(const KernelContext&, const std::string& label);

Prepare Labelled(Body body) {
  return [body](PrepareContext& ctx) -> Kernel {
    std::string label;
    if (const OpDesc* op = ctx.source()) {
      label = op->type;
      if (const Strings& names = op->Input("X"); !names.empty()) label += " of '" + names[0] + "'";
    }
    return [body, label](const KernelContext& run) { body(run, label); };
  };
}

void Copy(const Tensor& from, const Tensor& to) {
  if (to.address() != from.address())
    CopyMemory(to.device(), to.address(), from.device(), from.address(), from.bytes());
}

void Exchange(std::string_view label, std::string_view kind, int64_t root, const Tensor& x,
              const Tensor& out) {
  Communicator* others = OtherRanks();
  if (others == nullptr) return Copy(x, out);
  if (x.device() == nullptr) return others->Exchange(label, kind, root, x, out);
  if (others->QueueOnDevice(label, kind, root, x, out)) return;
  const Tensor on_host(out.dtype(), out.shape());
  others->Exchange(label, kind, root, x.On(nullptr), on_host);
  Copy(on_host, out);
}

void Collective(const KernelContext& ctx, const std::string& label) {
  OARLOCK_CHECK(ctx.Int("nranks") == WorldSize(), "nranks must be ", WorldSize(),
                ", the number of ranks, but got ", ctx.Int("nranks"));
  Exchange(label, ctx.String("kind"), ctx.Int("root"), ctx.InputTensor("X"),
           ctx.OutputTensor("Out"));
}

// On a device the sum takes its turn on the stream, and so there is nothing to await.
void StartSum(const KernelContext& ctx, const std::string& label) {
  const Tensor& x = ctx.InputTensor("X");
  const Tensor& out = ctx.OutputTensor("Out");
  Communicator* others = OtherRanks();
  if (others == nullptr || x.device() != nullptr) return Exchange(label, "sum", 0, x, out);
  Copy(x, out);
  others->StartSum(label, out, ctx.Bool("in_background"));
}

void AwaitSum(const KernelContext& ctx) {
  const Tensor& x = ctx.InputTensor("X");
  if (Communicator* others = OtherRanks(); others != nullptr && x.device() == nullptr)
    others->AwaitSum(x);
  Copy(x, ctx.OutputTensor("Out"));
}

void GatherRows(const KernelContext& ctx, const std::string& label) {
  Ints rows = ctx.InputRows("X");
  const Tensor& values = ctx.InputTensor("X");
  Communicator* others = OtherRanks();
  if (others != nullptr) {
    Tensor own(DataType::kInt64, {std::ssize(rows)});
    std::ranges::copy(rows, own.mutable_data<int64_t>());
    rows = others->Join(label, own).ToInts();
  }
  Shape shape = values.shape();
  shape[0] = std::ssize(rows);
  const Tensor& out = ctx.AllocateOutput("Out", shape);
  if (others == nullptr) {
    Copy(values, out);
  } else if (values.device() == nullptr || !others->QueueOnDevice(label, "join", 0, values, out)) {
    Copy(others->Join(label, values.On(nullptr)), out);
  }
  ctx.OutputVariable("Out").mutable_selected_rows().rows = std::move(rows);
}

}  // namespace

void RegisterCollectivesOn(std::string_view place) {
  constexpr DataTypes kWide{DataType::kFloat32, DataType::kFloat64};
  constexpr DataTypes kLong{DataType::kInt32, DataType::kInt64, DataType::kUInt64};
  const char* name = place == kCpu ? "mpi" : "nccl";
  RegisterKernel("prim.collective", place, kWide | kLong | kComplexes, name, Labelled(Collective));
  RegisterKernel("prim.start_sum", place, kWide, name, Labelled(StartSum));
  RegisterKernel("prim.await_sum", place, kWide, name, AwaitSum);
  RegisterKernel("prim.gather_rows", place, kFloats, name, Labelled(GatherRows));
}

OARLOCK_REGISTER() { RegisterCollectivesOn(kCpu); }

}  // namespace oarlock::cpu
