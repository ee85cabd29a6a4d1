#include "framework/passes/op_names.h"
#include "framework/passes/passes.h"
#include "framework/passes/product_tail.h"

namespace oarlock {
namespace {

// The attributes <name>_scale and <name>_zero say what the integers of x, residual and out mean.
const OpDef& IntegerProduct() {
  static const OpDef def =
      FusedOp(op_names::kIntegerProduct, {"X", "Weights", "Bias", "Scales", "Residual"}, {"Out"});
  return def;
}

class IntegerFuser {
 public:
  explicit IntegerFuser(Segment& segment) : segment_(segment), flow_(segment) {}

  bool Fuse(Step& product) {
    const auto [stored, is_transposed] = Untransposed(InputOf(product, 1), segment_, flow_);
    const Step* weights = flow_.Producer(stored);
    const Step* x = DequantizationOf(InputOf(product), Is(&product, op_names::kMatmul));
    OpCall call{&IntegerProduct(), product.call.attrs, Slots<ValueId>(5), product.call.outputs};
    if (!Is(weights, op_names::kDequantize) || !segment_.steady.contains(InputOf(*weights)) ||
        !weights->call.inputs[2].empty() || x == nullptr || !Describe(*x, "x", call)) {
      return false;
    }
    call.inputs = {
        {InputOf(*x)}, {InputOf(*weights)}, product.call.inputs[2], {InputOf(*weights, 1)}, {}};
    for (const char* name : {"axis", "bits"})
      call.attrs.emplace(name, weights->call.attrs.at(name));
    call.attrs.emplace("transposed", is_transposed);
    call.attrs.emplace("rectifies", false);

    // From the longest tail to none.
    for (const auto& [adds, quantizes] : {std::pair(true, true), {false, true}, {false, false}}) {
      ProductTail tail(product, segment_, flow_);
      OpCall whole = call;
      if (adds && !TakeResidual(tail, whole)) continue;
      if (Is(tail.Next(), op_names::kRelu)) {
        whole.attrs.insert_or_assign("rectifies", true);
        tail.TakeNext();
      }
      if (quantizes && !TakeQuantization(tail, whole)) continue;
      whole.outputs = {{tail.result()}};
      if (!HasKernelFor(whole, {}, segment_)) continue;
      tail.ReplaceBy(std::move(whole));
      return true;
    }
    return false;
  }

 private:
  const Step* DequantizationOf(ValueId id, bool may_be_reshaped) const {
    const Step* step = flow_.Producer(id);
    while (may_be_reshaped && Is(step, op_names::kReshape)) step = flow_.Producer(InputOf(*step));
    return Is(step, op_names::kDequantize) ? step : nullptr;
  }

  const Tensor* ScalarAt(ValueId id) const {
    const auto found = segment_.constants.find(id);
    return found != segment_.constants.end() && found->second.numel() == 1 ? &found->second
                                                                           : nullptr;
  }

  // Copies the step's scale and zero point, if they are constant and the same for all elements.
  bool Describe(const Step& step, const std::string& name, OpCall& call) const {
    const bool has_zero = !step.call.inputs[2].empty();
    const Tensor* scale = ScalarAt(InputOf(step, 1));
    const Tensor* zero = has_zero ? ScalarAt(InputOf(step, 2)) : nullptr;
    if (scale == nullptr || (has_zero && zero == nullptr)) return false;
    call.attrs.insert_or_assign(name + "_scale", double{*scale->data<float>()});
    call.attrs.insert_or_assign(name + "_zero", has_zero ? zero->ToInts()[0] : 0);
    return true;
  }

  bool TakeResidual(ProductTail& tail, OpCall& call) const {
    const ValueId residual = tail.NextResidual();
    const Step* source = residual != kNoValue ? DequantizationOf(residual, false) : nullptr;
    if (source == nullptr || !Describe(*source, "residual", call)) return false;
    call.inputs[4] = {InputOf(*source)};
    tail.TakeNext();
    return true;
  }

  bool TakeQuantization(ProductTail& tail, OpCall& call) const {
    const Step* next = tail.Next();
    if (!Is(next, op_names::kQuantize) || !Describe(*next, "out", call)) return false;
    tail.TakeNext();
    return true;
  }

  Segment& segment_;
  Dataflow flow_;
};

}  // namespace

void FuseIntegerProducts(Segment& segment) {
  if (segment.steady.empty()) return;
  IntegerFuser fuser(segment);
  ReplaceProducts(segment, [&](Step& product) { return fuser.Fuse(product); });
}

}  // namespace oarlock
