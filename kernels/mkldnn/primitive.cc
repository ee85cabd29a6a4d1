#include "kernels/mkldnn/primitive.h"

#include <omp.h>

#include <algorithm>
#include <future>
#include <mutex>

#include "framework/storage.h"
#include "kernels/mkldnn/extremes.h"
#include "platform/allocator.h"
#include "platform/logging.h"
#include "platform/parallel.h"

namespace oarlock::mkldnn {
namespace {

dnnl::memory::data_type TypeOf(DataType dtype) {
  using enum dnnl::memory::data_type;
  if (dtype == DataType::kInt8) return s8;
  if (dtype == DataType::kUInt8) return u8;
  return dtype == DataType::kBFloat16 ? bf16 : f32;
}

bool FitsOneDnn(const PrepareContext& ctx) {
  bool fits = true;
  for (const Slots<ValueId>* side : {&ctx.call().inputs, &ctx.call().outputs}) {
    ForEachValue(*side, [&](ValueId id) {
      const TensorMeta& meta = ctx.table().Meta(id);
      fits = fits && meta.numel() > 0 && meta.numel() <= INT32_MAX && meta.rank() <= DNNL_MAX_NDIMS;
    });
  }
  return fits;
}

// oneDNN wakes every thread for the least work, which on a busy machine can take milliseconds.
class OneThread {
 public:
  OneThread() { UseThreads(1); }
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;
  ~OneThread() { UseThreads(NumThreads()); }
};

// A primitive must run with as many threads as it was made for.
Kernel PrepareOnEnoughThreads(PrepareContext& ctx, const Prepare& prepare) {
  int64_t elements = 0;
  for (const Slots<ValueId>* side : {&ctx.call().inputs, &ctx.call().outputs}) {
    ForEachValue(*side, [&](ValueId id) { elements += ctx.table().Meta(id).numel(); });
  }
  if (elements >= kGrain) return prepare(ctx);
  const OneThread while_preparing;
  const Kernel kernel = prepare(ctx);
  if (!kernel) return {};
  return [kernel](const KernelContext& run) {
    const OneThread while_running;
    kernel(run);
  };
}

// oneDNN's assembler keeps its first error for as long as the thread lives, and fails all later
// code with it. So only a new thread can tell whether this primitive is at fault.
dnnl::primitive Generate(const dnnl::primitive_desc_base& description) {
  try {
    return {description.get()};
  } catch (const dnnl::error& error) {
    if (error.status != dnnl_runtime_error) throw;
  }
  const auto generate = [&, threads = omp_get_max_threads()] {
    UseThreads(threads);
    return dnnl::primitive(description.get());
  };
  return std::async(std::launch::async, generate).get();
}

}  // namespace

bool HasInstructions(dnnl::cpu_isa set) {
  const auto needed = static_cast<int>(set);
  return (static_cast<int>(dnnl::get_effective_cpu_isa()) & needed) == needed;
}

const dnnl::engine& Engine() {
  static const auto* engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

const dnnl::primitive_attr& UserScratch() {
  static const dnnl::primitive_attr* attributes = [] {
    auto* made = new dnnl::primitive_attr;
    made->set_scratchpad_mode(dnnl::scratchpad_mode::user);
    return made;
  }();
  return *attributes;
}

Desc Dense(const Shape& shape, const Layout& layout, DataType dtype) {
  return {shape, TypeOf(dtype), Strides(shape, layout)};
}

Desc AnyFormat(const Shape& shape, DataType dtype) {
  return {shape, TypeOf(dtype), dnnl::memory::format_tag::any};
}

const void* BytesIn(const KernelContext& run, std::string_view slot) {
  return run.Has(slot) ? run.InputTensor(slot).raw() : nullptr;
}

void UseLayout(PrepareContext& ctx, const Layout& layout,
               std::initializer_list<std::string_view> slots) {
  for (const std::string_view slot : slots) {
    if (ctx.Has(slot)) ctx.RequireLayout(slot, layout);
    if (ctx.HasOutput(slot)) ctx.SetOutputLayout(slot, layout);
  }
}

Layout ImageLayout(const PrepareContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  return x.layout == ChannelsLast(x.rank()) ? x.layout : Layout{};
}

bool CanEncode(const Window& window) {
  const auto fits = [](const Ints& sizes) {
    return std::ranges::all_of(sizes, [](int64_t size) { return size <= 1 << 16; });
  };
  return fits(window.kernel) && fits(window.strides) && fits(window.dilations) && fits(window.pads);
}

bool IsNeedlesslySlow(const PrepareContext& ctx, const dnnl::primitive_desc_base& description) {
  // A step that was narrowed to 16 bits has no other kernel.
  if (ctx.source() != nullptr && kHalves.Has(ctx.Input("X").dtype)) return false;
  const bool is_large = ctx.Input("X").numel() > 1 << 20;
  return (is_large || !ctx.place_was_asked_for()) &&
         std::string_view(description.impl_info_str()).starts_with("ref");
}

ScratchBuffer::ScratchBuffer(PrepareContext& ctx, size_t bytes)
    : offset_(AlignUp(ctx.choices().scratch_bytes)) {
  ctx.RequireScratch(offset_ + bytes);
}

Result::Result(PrepareContext& ctx, std::string_view slot, const Shape& shape)
    : slot_(slot), spare_(ctx, ctx.HasOutput(slot) ? 0 : ByteSize(DataType::kFloat32, shape)) {}

struct Primitive::State {
  dnnl::primitive_desc_base description;
  std::once_flag generated;
  dnnl::primitive primitive;
};

Primitive::Primitive(PrepareContext& ctx, const dnnl::primitive_desc_base& description)
    : state_(std::make_shared<State>()), scratch_(ctx, description.scratchpad_desc().get_size()) {
  state_->description = description;
  if (ctx.choices().detail.empty()) ctx.SetDetail(description.impl_info_str());
}

void Primitive::Run(const KernelContext& run, const Arguments& arguments,
                    std::unordered_map<int, dnnl::memory> memories) const {
  const dnnl::primitive_desc_base& description = state_->description;
  try {
    // Code is generated at the first run, since lowering prepares kernels that it only asks about.
    std::call_once(state_->generated, [&] { state_->primitive = Generate(description); });
    const auto add = [&](int argument, const void* data) {
      const Desc desc = description.query_md(dnnl::query::exec_arg_md, argument);
      if (data != nullptr && !desc.is_zero())
        memories.try_emplace(argument, desc, Engine(), const_cast<void*>(data));
    };
    for (const auto& [argument, data] : arguments) add(argument, data);
    add(DNNL_ARG_SCRATCHPAD, scratch_.In(run));
    dnnl::stream stream(Engine());
    state_->primitive.execute(stream, memories);
    stream.wait();
  } catch (const dnnl::error& error) {
    Fail(error.status == dnnl_out_of_memory ? ErrorKind::kMemory : ErrorKind::kState,
         {"oneDNN ", error.what()});
  }
}

Kernel FromXToOut(PrepareContext& ctx, const dnnl::primitive_desc_base& description) {
  return [primitive = Primitive(ctx, description)](const KernelContext& run) {
    primitive.Run(run, {{DNNL_ARG_SRC, run.In<float>("X")}, {DNNL_ARG_DST, run.Out<float>("Out")}});
  };
}

Reorder::Reorder(PrepareContext& ctx, const Desc& from, const Desc& to)
    : primitive_(ctx, dnnl::reorder::primitive_desc(Engine(), from, Engine(), to, UserScratch())) {}

void Reorder::Run(const KernelContext& run, const void* from, void* to) const {
  primitive_.Run(run, {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
}

PackedFilter::PackedFilter(PrepareContext& ctx, std::string_view slot, Desc stored, Desc format)
    : slot_(slot), reorder_(ctx, stored, format), bytes_(format.get_size()) {
  for (Desc* desc : {&stored, &format}) {
    const std::vector<uint8_t> blob = desc->get_blob();
    key_.append(blob.begin(), blob.end());
  }
}

std::shared_ptr<const Storage> PackedFilter::In(const KernelContext& run) const {
  const Tensor& filter = run.InputTensor(slot_);
  return filter.storage()->Derived(Join({key_, filter.offset()}), bytes_,
                                   [&](void* packed) { reorder_.Run(run, filter.raw(), packed); });
}

Kernel PrepareOrDecline(PrepareContext& ctx, const Prepare& prepare) {
  try {
    const Kernel kernel = FitsOneDnn(ctx) ? PrepareOnEnoughThreads(ctx, prepare) : Kernel{};
    const bool is_guarded = kernel && ctx.place_was_asked_for() && !ctx.def().moves_data;
    return is_guarded ? WithCpuForExtremes(kernel) : kernel;
  } catch (const dnnl::error& error) {
    OARLOCK_VLOG(1, "oneDNN declines ", ctx.def().type, ": ", error.what());
    return {};
  }
}

void RegisterOneDnn(std::string_view op_type, Prepare prepare) {
  RegisterKernel(op_type, kMkldnn, {DataType::kFloat32}, "onednn",
                 [prepare = std::move(prepare)](PrepareContext& ctx) {
                   return PrepareOrDecline(ctx, prepare);
                 });
}

void RegisterWithBrainFloats(std::string_view op_type, const Prepare& prepare) {
  RegisterOneDnn(op_type, prepare);
  RegisterTuned(op_type, kMkldnn, {DataType::kBFloat16}, "onednn", [prepare](PrepareContext& ctx) {
    return HasInstructions(dnnl::cpu_isa::avx512_core_bf16) ? PrepareOrDecline(ctx, prepare)
                                                            : Kernel{};
  });
}

}  // namespace oarlock::mkldnn
