#include "framework/plugin_kernel.h"

#include <list>

#include "framework/kernel.h"
#include "framework/program.h"
#include "platform/flags.h"
#include "platform/plugin_device.h"

struct OarlockCall {
  struct Described {
    oarlock::Shape shape;
    oarlock::Ints strides;
    oarlock::Layout order;
    OarlockTensor tensor;
  };

  const oarlock::OpContext& context;
  oarlock::PrepareContext* preparing = nullptr;
  const oarlock::KernelContext* running = nullptr;
  bool replayable = false;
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

// For what differs from one run to the next, which a recording would not notice.
const KernelContext& RunningAfresh(const OarlockCall& call) {
  OARLOCK_CHECK_AS(kState, !call.replayable,
                   "its plug-in allows replay, but asks for what differs between runs");
  return Running(call);
}

const OarlockTensor* Describe(OarlockCall& call, const TensorMeta& meta, const Layout& layout,
                              const Tensor* value) {
  const bool has_data = value != nullptr && value->initialized();
  OarlockCall::Described& described = call.tensors.emplace_back();
  described.shape = has_data ? value->shape() : meta.shape;
  described.strides = Strides(described.shape, layout);
  described.order = layout.empty() ? Iota(0, meta.rank()) : layout;
  described.tensor = {sizeof(OarlockTensor),
                      has_data ? value->address() : nullptr,
                      static_cast<OarlockDtype>(meta.dtype),
                      static_cast<int32_t>(meta.rank()),
                      described.shape.data(),
                      described.strides.data(),
                      described.order.data(),
                      meta.sparse() ? meta.height : -1,
                      std::ssize(meta.lod.sequences)};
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
  auto& layouts = call.preparing->choices().input_layouts;
  const auto& layout =
      layouts.try_emplace(call.context.def().InputIndex(slot), Layout{}).first->second;
  return Describe(call, meta, layout.value_or(meta.layout), nullptr);
}

const OarlockTensor* Output(OarlockCall& call, const char* slot, int64_t index) {
  if (OutputCount(call, slot) == 0) return nullptr;
  const TensorMeta& meta = call.context.Output(slot, index);
  if (call.running != nullptr)
    return Describe(call, meta, meta.layout, &call.running->OutputTensor(slot, index));
  return Describe(call, meta,
                  call.preparing->choices().output_layouts[call.context.def().OutputIndex(slot)],
                  nullptr);
}

bool IsBool(const OarlockCall& call, const char* name) {
  const AttrDef* attr = call.context.def().FindAttr(name);
  return attr != nullptr && attr->type == AttrType::kBool;
}

int64_t AttrInt(OarlockCall& call, const char* name) {
  return IsBool(call, name) ? static_cast<int64_t>(call.context.Bool(name))
                            : call.context.Int(name);
}

double AttrFloat(OarlockCall& call, const char* name) {
  return IsBool(call, name) ? static_cast<double>(call.context.Bool(name))
                            : call.context.Float(name);
}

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

uint64_t RandomKey(OarlockCall& call) { return RunningAfresh(call).random_key(); }

const OarlockTensor* AllocateOutput(OarlockCall& call, const char* slot, int32_t rank,
                                    const int64_t* shape) {
  RunningAfresh(call).AllocateOutput(slot, Shape(shape, shape + std::max(rank, 0)));
  return Output(call, slot, 0);
}

const int64_t* SequenceOffsets(OarlockCall& call, const char* slot, int64_t* count) {
  *count = 0;
  const Tensor& tensor = RunningAfresh(call).InputTensor(slot);
  if (tensor.lod().empty()) return nullptr;
  const Ints& offsets = tensor.lod().back();
  OARLOCK_CHECK(tensor.rank() > 0 && offsets.back() == tensor.shape()[0], "the sequences of input ",
                slot, " add up to ", offsets.back(), " rows, but its shape is ", tensor.shape());
  return Counted(offsets, count);
}

Layout LayoutFrom(const int64_t* order, int64_t rank) {
  const Layout layout(order, order + rank);
  const Ints axes = Iota(0, rank);
  OARLOCK_CHECK(std::is_permutation(layout.begin(), layout.end(), axes.begin()),
                "its plug-in must order the axes ", axes, ", but gives ", layout);
  return layout == axes ? Layout{} : layout;
}

void RequireOrder(OarlockCall& call, const char* slot, const int64_t* order) {
  if (InputCount(call, slot) > 0)
    Preparing(call).RequireLayout(slot, LayoutFrom(order, call.context.Input(slot).rank()));
}

void SetOutputOrder(OarlockCall& call, const char* slot, const int64_t* order) {
  if (OutputCount(call, slot) > 0)
    Preparing(call).SetOutputLayout(slot, LayoutFrom(order, call.context.Output(slot).rank()));
}

void AllowReplay(OarlockCall& call) { Preparing(call).AllowReplay(); }
void SetDetail(OarlockCall& call, const char* detail) { Preparing(call).SetDetail(detail); }

int64_t Flag(OarlockCall& /*call*/, const char* name) {
  const FlagInfo flag = GetFlag(name);
  return flag.type == "bool" ? static_cast<int64_t>(flag.value == "true") : std::stoll(flag.value);
}

const char* SourceOp(OarlockCall& call) {
  const OpDesc* source = Preparing(call).source();
  return (source != nullptr ? source->type : call.context.def().type).c_str();
}

const char* SourceLine(OarlockCall& call) {
  const OpDesc* source = Preparing(call).source();
  return source != nullptr ? source->origin.c_str() : "";
}

const int64_t* Rows(OarlockCall& call, const char* slot, int64_t index, int64_t* count) {
  *count = 0;
  return Counted(RunningAfresh(call).InputRows(slot, index), count);
}

void SetRows(OarlockCall& call, const char* slot, const int64_t* rows, int64_t count) {
  RunningAfresh(call).OutputVariable(slot).mutable_selected_rows().rows.assign(rows, rows + count);
}

const int64_t* Offsets(OarlockCall& call, const char* slot, int64_t index, int64_t level,
                       int64_t* count) {
  *count = 0;
  const LoD& lod = RunningAfresh(call).InputTensor(slot, index).lod();
  return Counted(lod[NormalizeAxis(level, std::ssize(lod), "the level of its LoD")], count);
}

void SetOffsets(OarlockCall& call, const char* slot, const int64_t* const* levels,
                const int64_t* counts) {
  LoD lod(call.context.Output(slot).lod.sequences.size());
  for (size_t i = 0; i < lod.size(); ++i) lod[i].assign(levels[i], levels[i] + counts[i]);
  RunningAfresh(call).OutputTensor(slot).set_lod(std::move(lod));
}

template <auto kList>
const char* NameIn(OarlockCall& call, int64_t index) {
  const auto& list = call.context.def().*kList;
  return 0 <= index && index < std::ssize(list) ? list[index].name.c_str() : nullptr;
}

uint64_t AbilitiesNeededFor(const OpContext& ctx) {
  uint64_t needed = 0;
  ForEachValue(ctx.call(), [&](ValueId id) {
    if (ctx.table().Meta(id).sparse()) needed |= OARLOCK_TAKES_ROWS;
  });
  ForEachValue(ctx.call().outputs, [&](ValueId id) {
    if (ctx.table().Meta(id).lod.source == id) needed |= OARLOCK_SETS_OFFSETS;
  });
  return needed;
}

Kernel PreparePluginKernel(const OarlockPlugin& plugin, const OarlockKernel& kernel,
                           PrepareContext& ctx) {
  if ((AbilitiesNeededFor(ctx) & ~kernel.abilities) != 0) return {};
  if (ctx.device()->traits().is_sketch) return [](const KernelContext& /*run*/) {};
  // Another plug-in may have taken the name of one that found no device.
  if (!dynamic_cast<PluginDevice&>(*ctx.device()).BelongsTo(plugin)) return {};
  void* stream = ctx.device()->stream();

  OarlockCall call{.context = ctx, .preparing = &ctx};
  void* raw_state = nullptr;
  const OarlockStatus status =
      kernel.prepare != nullptr ? kernel.prepare(&call, stream, &raw_state) : OARLOCK_OK;
  const std::shared_ptr<void> state(raw_state, [release = kernel.release](void* held) {
    if (held != nullptr && release != nullptr) release(held);
  });
  if (status == OARLOCK_DECLINED && !call.failure) return {};
  Finish(plugin, call, status, "prepare its kernel");

  return [&plugin, queue = kernel.run, stream, state,
          replayable = ctx.choices().replayable](const KernelContext& run) {
    OarlockCall running{.context = run, .running = &run, .replayable = replayable};
    const OarlockStatus result = queue(&running, stream, state.get());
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
                                     .sequence_offsets = Shielded<SequenceOffsets>,
                                     .require_order = Shielded<RequireOrder>,
                                     .set_output_order = Shielded<SetOutputOrder>,
                                     .allow_replay = Shielded<AllowReplay>,
                                     .set_detail = Shielded<SetDetail>,
                                     .flag = Shielded<Flag>,
                                     .source_op = Shielded<SourceOp>,
                                     .source_line = Shielded<SourceLine>,
                                     .rows = Shielded<Rows>,
                                     .set_rows = Shielded<SetRows>,
                                     .offsets = Shielded<Offsets>,
                                     .set_offsets = Shielded<SetOffsets>,
                                     .input_slot = Shielded<NameIn<&OpDef::inputs>>,
                                     .output_slot = Shielded<NameIn<&OpDef::outputs>>,
                                     .attr_name = Shielded<NameIn<&OpDef::attrs>>};
  return kHost;
}

void RegisterPluginKernel(const OarlockPlugin& plugin, const OarlockKernel& kernel,
                          const std::string& place) {
  DataTypes dtypes{};
  for (const DataType dtype : kAnyType.List()) {
    if ((kernel.dtypes & OARLOCK_DTYPE_BIT(static_cast<int>(dtype))) != 0)
      dtypes = dtypes | DataTypes{dtype};
  }
  RegisterKernel(kernel.op_type, place, dtypes, kernel.name,
                 [&plugin, whole = Completed(kernel)](PrepareContext& ctx) {
                   return PreparePluginKernel(plugin, whole, ctx);
                 });
}

}  // namespace oarlock
