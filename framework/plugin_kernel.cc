#include "framework/plugin_kernel.h"

#include <list>

#include "framework/kernel.h"
#include "platform/plugin_device.h"

struct OarlockCall {
  struct Described {
    oarlock::Shape shape;
    oarlock::Ints strides;
    OarlockTensor tensor;
  };

  const oarlock::OpContext& context;
  oarlock::PrepareContext* preparing = nullptr;
  const oarlock::KernelContext* running = nullptr;
  std::list<Described> tensors;
  std::exception_ptr failure;
};

namespace oarlock {
namespace {

// Keeps an exception from crossing the plug-in's frames, for Finish to throw.
template <auto kFunction, class... Args>
auto Shielded(OarlockCall* call, Args... args) noexcept -> decltype(kFunction(*call, args...)) {
  using Result = decltype(kFunction(*call, args...));
  try {
    return kFunction(*call, args...);
  } catch (...) {
    if (!call->failure) call->failure = std::current_exception();
    return Result();
  }
}

void Finish(const OarlockPlugin& plugin, const OarlockCall& call, OarlockStatus status,
            std::string_view doing) {
  if (call.failure) std::rethrow_exception(call.failure);
  CheckStatus(plugin, status, doing);
}

PrepareContext& Preparing(const OarlockCall& call) {
  OARLOCK_CHECK_AS(kState, call.preparing,
                   "its plug-in asks while running for what only prepare may");
  return *call.preparing;
}

const KernelContext& Running(const OarlockCall& call) {
  OARLOCK_CHECK_AS(kState, call.running, "its plug-in asks while preparing for what only run may");
  return *call.running;
}

const OarlockTensor* Describe(OarlockCall& call, const TensorMeta& meta, const Layout& layout,
                              const Tensor* value) {
  const bool has_data = value != nullptr && value->initialized();
  OarlockCall::Described& described = call.tensors.emplace_back();
  described.shape = has_data ? value->shape() : meta.shape;
  described.strides = Strides(described.shape, layout);
  described.tensor = {sizeof(OarlockTensor),
                      has_data ? value->address() : nullptr,
                      static_cast<OarlockDtype>(meta.dtype),
                      static_cast<int32_t>(meta.rank()),
                      described.shape.data(),
                      described.strides.data()};
  return &described.tensor;
}

int64_t InputCount(OarlockCall& call, const char* slot) {
  return std::ssize(call.context.call().inputs[call.context.def().InputIndex(slot)]);
}

int64_t OutputCount(OarlockCall& call, const char* slot) {
  return std::ssize(call.context.call().outputs[call.context.def().OutputIndex(slot)]);
}

const OarlockTensor* Input(OarlockCall& call, const char* slot, int64_t index) {
  if (InputCount(call, slot) == 0 || !call.context.Has(slot, index)) return nullptr;
  const TensorMeta& meta = call.context.Input(slot, index);
  if (call.running != nullptr)
    return Describe(call, meta, meta.layout, &call.running->InputTensor(slot, index));
  return Describe(call, meta,
                  call.preparing->choices().input_layouts[call.context.def().InputIndex(slot)],
                  nullptr);
}

const OarlockTensor* Output(OarlockCall& call, const char* slot, int64_t index) {
  if (OutputCount(call, slot) == 0) return nullptr;
  return Describe(call, call.context.Output(slot, index), {},
                  call.running != nullptr ? &call.running->OutputTensor(slot, index) : nullptr);
}

int64_t AttrInt(OarlockCall& call, const char* name) {
  const AttrDef* attr = call.context.def().FindAttr(name);
  return attr != nullptr && attr->type == AttrType::kBool
             ? static_cast<int64_t>(call.context.Bool(name))
             : call.context.Int(name);
}

double AttrFloat(OarlockCall& call, const char* name) { return call.context.Float(name); }

const char* AttrString(OarlockCall& call, const char* name) {
  return call.context.String(name).c_str();
}

template <class T>
const T* Counted(const std::vector<T>& values, int64_t* count) {
  *count = std::ssize(values);
  return values.data();
}

const int64_t* AttrInts(OarlockCall& call, const char* name, int64_t* count) {
  *count = 0;
  return Counted(call.context.IntList(name), count);
}

const double* AttrFloats(OarlockCall& call, const char* name, int64_t* count) {
  *count = 0;
  return Counted(call.context.FloatList(name), count);
}

void KeepLayout(OarlockCall& call, const char* slot) {
  if (InputCount(call, slot) > 0) Preparing(call).KeepLayout(slot);
}

void RequireScratch(OarlockCall& call, size_t bytes) { Preparing(call).RequireScratch(bytes); }

void* Scratch(OarlockCall& call) { return Running(call).Scratch<void>(); }

uint64_t RandomKey(OarlockCall& call) { return Running(call).random_key(); }

const OarlockTensor* AllocateOutput(OarlockCall& call, const char* slot, int32_t rank,
                                    const int64_t* shape) {
  Running(call).AllocateOutput(slot, Shape(shape, shape + std::max(rank, 0)));
  return Output(call, slot, 0);
}

const int64_t* SequenceOffsets(OarlockCall& call, const char* slot, int64_t* count) {
  *count = 0;
  const Tensor& tensor = Running(call).InputTensor(slot);
  if (tensor.lod().empty()) return nullptr;
  const Ints& offsets = tensor.lod().back();
  OARLOCK_CHECK(tensor.rank() > 0 && offsets.back() == tensor.shape()[0], "the sequences of input ",
                slot, " add up to ", offsets.back(), " rows, but its shape is ", tensor.shape());
  return Counted(offsets, count);
}

bool NeedsTheHost(const OpContext& ctx) {
  bool found = false;
  for (const Slots<ValueId>* side : {&ctx.call().inputs, &ctx.call().outputs}) {
    ForEachValue(*side, [&](ValueId id) { found = found || ctx.table().Meta(id).sparse(); });
  }
  ForEachValue(ctx.call().outputs,
               [&](ValueId id) { found = found || ctx.table().Meta(id).lod.source == id; });
  return found;
}

Kernel PreparePluginKernel(const OarlockPlugin& plugin, const OarlockKernel& kernel,
                           PrepareContext& ctx) {
  if (NeedsTheHost(ctx)) return {};
  void* stream = dynamic_cast<PluginDevice&>(*ctx.device()).stream();
  OarlockCall call{.context = ctx, .preparing = &ctx};
  void* raw_state = nullptr;
  const OarlockStatus status =
      kernel.prepare != nullptr ? kernel.prepare(&call, stream, &raw_state) : OARLOCK_OK;
  const std::shared_ptr<void> state(raw_state, [release = kernel.release](void* held) {
    if (held != nullptr && release != nullptr) release(held);
  });
  if (status == OARLOCK_DECLINED && !call.failure) return {};
  Finish(plugin, call, status, "prepare its kernel");
  return [&plugin, &kernel, stream, state](const KernelContext& run) {
    OarlockCall running{.context = run, .running = &run};
    const OarlockStatus result = kernel.run(&running, stream, state.get());
    Finish(plugin, running, result, "run its kernel");
  };
}

}  // namespace

const OarlockHost& PluginHost() {
  static constexpr OarlockHost kHost{.size = sizeof(OarlockHost),
                                     .input_count = Shielded<InputCount>,
                                     .output_count = Shielded<OutputCount>,
                                     .input = Shielded<Input>,
                                     .output = Shielded<Output>,
                                     .attr_int = Shielded<AttrInt>,
                                     .attr_float = Shielded<AttrFloat>,
                                     .attr_string = Shielded<AttrString>,
                                     .attr_ints = Shielded<AttrInts>,
                                     .attr_floats = Shielded<AttrFloats>,
                                     .keep_layout = Shielded<KeepLayout>,
                                     .require_scratch = Shielded<RequireScratch>,
                                     .scratch = Shielded<Scratch>,
                                     .random_key = Shielded<RandomKey>,
                                     .allocate_output = Shielded<AllocateOutput>,
                                     .sequence_offsets = Shielded<SequenceOffsets>};
  return kHost;
}

void RegisterPluginKernel(const OarlockPlugin& plugin, const OarlockKernel& kernel,
                          const std::string& place) {
  DataTypes dtypes{};
  for (const DataType dtype : kAnyType.List()) {
    if ((kernel.dtypes & OARLOCK_DTYPE_BIT(static_cast<int>(dtype))) != 0)
      dtypes = dtypes | DataTypes{dtype};
  }
  RegisterKernel(
      kernel.op_type, place, dtypes, kernel.name,
      [&plugin, &kernel](PrepareContext& ctx) { return PreparePluginKernel(plugin, kernel, ctx); });
}

}  // namespace oarlock
