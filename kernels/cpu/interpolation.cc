// Interpolation by a Scale that comes as a tensor. Once its value is there, the op runs again with
// that as its attribute.
#include "operators/interpolation.h"

#include "framework/executor.h"
#include "kernels/cpu/strided.h"

namespace oarlock::cpu {
namespace {

Attribute ScaleOf(const KernelContext& ctx) {
  const Tensor& tensor = ctx.InputTensor("Scale");
  Floats scales(tensor.numel());
  for (size_t i = 0; i < scales.size(); ++i) {
    scales[i] =
        tensor.dtype() == DataType::kFloat32 ? tensor.data<float>()[i] : tensor.data<double>()[i];
    OARLOCK_CHECK(scales[i] > 0, "input Scale must be positive, but holds ", scales[i]);
  }
  const bool takes_list = ctx.def().FindAttr("scale")->type == AttrType::kFloats;
  return takes_list ? Attribute(scales) : Attribute(scales[0]);
}

void RunWithAttribute(const KernelContext& ctx) {
  const std::string& result = ctx.def().outputs[0].name;
  OpDesc desc{.type = ctx.def().type, .outputs = {{result, {result}}}, .attrs = ctx.call().attrs};
  desc.attrs.insert_or_assign("scale", ScaleOf(ctx));
  Scope scope;
  for (const char* slot : {"X", "Out@GRAD"}) {
    if (!ctx.Has(slot)) continue;
    desc.inputs[slot] = {slot};
    *scope.Var(slot) = ctx.InputVariable(slot);
  }
  const std::shared_ptr<Variable> computed = scope.Var(result);
  Operator(std::move(desc)).Run(scope, Place{});
  const Tensor& from = computed->tensor();
  Tensor& to = IsKnown(ctx.Output(result).shape) ? ctx.OutputTensor(result)
                                                 : ctx.AllocateOutput(result, from.shape());
  to.set_lod(from.lod());
  CopyBytes(to.mutable_raw(), from.raw(), from.bytes());
}

Kernel PrepareScaled(PrepareContext& ctx) {
  return IsScaledByTensor(ctx) ? Kernel(RunWithAttribute) : Kernel();
}

}  // namespace

OARLOCK_REGISTER() {
  for (const char* method : kInterpolations) {
    for (const char* ending : {"_interp", "_interp_v2"}) {
      RegisterKernel(Join({method, ending}), kCpu, kReals, "scale_tensor", PrepareScaled);
      RegisterKernel(Join({method, ending, "_grad"}), kCpu, kFloats, "scale_tensor", PrepareScaled);
    }
  }
}

}  // namespace oarlock::cpu
