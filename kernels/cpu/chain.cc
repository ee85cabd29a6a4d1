// fused.chain: the loops of several elementwise ops, in turn over blocks that stay in the
// first-level cache. They are the loops of the ops' own kernels, so the results are the same.
#include <algorithm>

#include "kernels/cpu/cast.h"
#include "kernels/cpu/strided.h"
#include "kernels/cpu/thread_scratch.h"
#include "kernels/cpu/types.h"

namespace oarlock::cpu {
namespace {

constexpr int64_t kBlock = 1024;

// One op's loop, which is of either kind.
struct Link {
  static std::optional<Link> Of(const OpCall& call, ValueTable& table) {
    const DataType dtype = KernelTypeOf(call, table);
    const OpDef& def = *call.def;
    const bool is_gradient = def.forward != nullptr;
    Link link{VectorTileLoop(def.type, dtype)};
    if (def.type == "prim.cast") {
      link.map = ConversionLoop(table.Meta(call.outputs[0][0]).dtype, dtype);
    } else if (FloatTypes::kSet.Has(dtype) && link.tile == nullptr) {
      link.map = ActivationLoop(is_gradient ? def.forward->type : def.type, dtype, is_gradient);
      if (link.map != nullptr) link.parameters = ParametersOf(OpContext(call, table));
    }
    return link.tile != nullptr || link.map != nullptr ? std::optional(link) : std::nullopt;
  }

  TileLoop tile = nullptr;
  MapLoop map = nullptr;
  Parameters parameters{};
  std::vector<size_t> operands;  // The result first.
};

// A value's elements in a block.
struct Operand {
  enum class Kind : uint8_t {
    kTensor,    // They lie in an input or an output, in the order of the walk.
    kScalar,    // One stands for all.
    kGathered,  // They are copied from an input that is repeated, or in another layout.
    kPassing,   // Only the chain reads them.
  };

  Kind kind;
  int64_t element_bytes;
  int64_t buffer = 0;  // In the thread's scratch.
  std::optional<StridedLoop> gather;
};

class Chain {
  using enum Operand::Kind;

 public:
  Chain(PrepareContext& ctx, std::vector<Link> links)
      : links_(std::move(links)), shape_(ctx.Output("Out").shape) {
    ctx.KeepLayouts("X");
    Layout layout;
    for (size_t i = 0; layout.empty() && i < ctx.Count("X"); ++i) {
      if (ctx.Input("X", i).shape == shape_) layout = ctx.Input("X", i).layout;
    }
    ctx.SetOutputLayout("Out", layout);
    // The values in the order of operands_: inputs, outputs, and the rest.
    std::vector<ValueId> ids;
    ForEachValue(ctx.call(), [&](ValueId id) { ids.push_back(id); });
    for (size_t i = 0; i < ctx.Count("X"); ++i) AddInput(ctx.Input("X", i), layout);
    for (size_t i = 0; i < ctx.OutputCount("Out"); ++i) Add(kTensor, ctx.Output("Out", i));

    const size_t first_output = ctx.Count("X");
    bool is_overwritten = false;
    bool is_read_afterwards = false;
    for (size_t i = 0; i < links_.size(); ++i) {
      const OpCall& call = ctx.surroundings.fused[i];
      const auto use = [&](ValueId id) {
        links_[i].operands.push_back(std::ranges::find(ids, id) - ids.begin());
        is_read_afterwards = is_read_afterwards || (is_overwritten && id == ids[0]);
        if (links_[i].operands.back() < ids.size()) return;
        ids.push_back(id);
        Add(kPassing, ctx.table().Meta(id));
      };
      use(call.outputs[0][0]);
      ForEachValue(call.inputs, use);
      is_overwritten = is_overwritten || links_[i].operands[0] == first_output;
    }
    if (!is_read_afterwards) ctx.AllowInPlace("X", "Out");
    scratch_ = ThreadScratch(ctx, buffer_bytes_ / static_cast<int64_t>(sizeof(float)));
  }

  void operator()(const KernelContext& run) const {
    std::vector<std::byte*> tensors;
    tensors.reserve(operands_.size());
    for (size_t i = 0; i < run.Count("X"); ++i)
      tensors.push_back(const_cast<std::byte*>(run.InputTensor("X", i).raw()));
    for (size_t i = 0; i < run.OutputCount("Out"); ++i)
      tensors.push_back(run.OutputTensor("Out", i).mutable_raw());
    const int64_t count = Numel(shape_);
    scratch_.Share(run, (count + kBlock - 1) / kBlock, kGrain / kBlock / 2,
                   [&](int64_t begin, int64_t end, float* own) {
                     RunBlocks(tensors, begin * kBlock, std::min(end * kBlock, count),
                               reinterpret_cast<std::byte*>(own));
                   });
  }

 private:
  Operand& Add(Operand::Kind kind, const TensorMeta& meta) {
    const auto bytes = static_cast<int64_t>(SizeOf(meta.dtype));
    operands_.push_back({kind, bytes, buffer_bytes_});
    if (kind == kGathered || kind == kPassing) buffer_bytes_ += kBlock * bytes;
    return operands_.back();
  }

  void AddInput(const TensorMeta& meta, const Layout& layout) {
    if (meta.numel() == 1) {
      Add(kScalar, meta);
    } else if (meta.shape == shape_ && SameMemoryOrder(shape_, meta.layout, layout)) {
      Add(kTensor, meta);
    } else {
      Add(kGathered, meta).gather =
          StridedCopy(meta.dtype, shape_, Strides(shape_, layout), BroadcastStrides(meta, shape_));
    }
  }

  void RunBlocks(const std::vector<std::byte*>& tensors, int64_t begin, int64_t end,
                 std::byte* buffers) const {
    std::vector<std::byte*> data(operands_.size());
    for (int64_t first = begin; first < end; first += kBlock) {
      const int64_t count = std::min(kBlock, end - first);
      for (size_t i = 0; i < data.size(); ++i) {
        const Operand& operand = operands_[i];
        data[i] = operand.kind == kTensor   ? tensors[i] + first * operand.element_bytes
                  : operand.kind == kScalar ? tensors[i]
                                            : buffers + operand.buffer;
        if (operand.gather) operand.gather->RunPart(data[i], tensors[i], first, first + count);
      }
      for (const Link& link : links_) {
        Tile tile{.count = count};
        for (size_t i = 0; i < link.operands.size(); ++i) {
          tile.data[i] = data[link.operands[i]];
          tile.steps[i] = operands_[link.operands[i]].kind == kScalar ? 0 : 1;
        }
        if (link.tile != nullptr) {
          link.tile(tile);
        } else {
          link.map(link.parameters, tile.data[1], tile.data[2], tile.data[0], 0, count);
        }
      }
    }
  }

  std::vector<Link> links_;
  Shape shape_;
  std::vector<Operand> operands_;
  int64_t buffer_bytes_ = 0;
  ThreadScratch scratch_;
};

Kernel PrepareChain(PrepareContext& ctx) {
  std::vector<Link> links;
  for (const OpCall& call : ctx.surroundings.fused) {
    std::optional<Link> link = Link::Of(call, ctx.table());
    if (!link) return {};
    links.push_back(std::move(*link));
  }
  return Chain(ctx, std::move(links));
}

}  // namespace

OARLOCK_REGISTER() { RegisterTuned("fused.chain", kCpu, kAnyType, "blocks", PrepareChain); }

}  // namespace oarlock::cpu
