#include "kernels/cpu/packed_layer.h"

#include <algorithm>

#include "framework/storage.h"
#include "operators/window.h"
#include "platform/parallel.h"

namespace oarlock::cpu {
namespace {

using Sizes = PackedWeights::Sizes;

void PackPanel(const Sizes& sizes, const float* stored, int64_t first, int64_t width, float* panel,
               std::vector<float>& spare) {
  const auto copy = PanelLoops::Best().copy;
  const int64_t count = std::min(width, sizes.outputs - first);
  const int64_t depth = sizes.depth();
  if (count < width) std::fill_n(panel, depth * width, 0.0F);
  if (!sizes.has_outputs_first)
    return copy({stored + first, depth, count, sizes.outputs}, panel, width);
  const MatrixView<float> columns{stored + first * depth, depth, count, 1, depth};
  if (sizes.taps == 1) return copy(columns, panel, width);
  spare.resize(depth * width);
  copy(columns, spare.data(), width);
  for (int64_t tap = 0; tap < sizes.taps; ++tap) {
    copy({spare.data() + tap * width, sizes.inputs, count, sizes.taps * width},
         panel + tap * sizes.inputs * width, width);
  }
}

void DiscardFirstOutputs(const Sizes& sizes, const float* stored, int64_t count) {
  if (sizes.has_outputs_first) return DiscardPages(stored, count * sizes.depth() * sizeof(float));
  for (int64_t k = 0; k < sizes.depth(); ++k)
    DiscardPages(stored + k * sizes.outputs, count * sizeof(float));
}

void Pack(const Sizes& sizes, int64_t width, const float* stored, float* panels, bool may_discard) {
  // A large matrix goes in turns, so that only an eighth is held twice. Filters with several taps
  // need spare memory, for lack of which a later turn could fail.
  const int64_t turns = may_discard && sizes.taps == 1 ? 8 : 1;
  const int64_t count = CeilDiv(sizes.outputs, width);
  for (int64_t turn = 0; turn < turns; ++turn) {
    const int64_t done = count * turn / turns;
    if (done > 0) DiscardFirstOutputs(sizes, stored, done * width);
    const auto pack = [&](int64_t begin, int64_t end) {
      std::vector<float> spare;
      for (int64_t first = (done + begin) * width; first < (done + end) * width; first += width)
        PackPanel(sizes, stored, first, width, panels + first * sizes.depth(), spare);
    };
    ParallelFor(count * (turn + 1) / turns - done, GrainFor(sizes.depth() * width), pack);
  }
}

void Unpack(const Sizes& sizes, int64_t width, const float* panels, float* stored) {
  for (int64_t output = 0; output < sizes.outputs; ++output) {
    const float* from = panels + output / width * width * sizes.depth() + output % width;
    for (int64_t k = 0; k < sizes.depth(); ++k) {
      stored[sizes.has_outputs_first
                 ? output * sizes.depth() + k % sizes.inputs * sizes.taps + k / sizes.inputs
                 : k * sizes.outputs + output] = from[k * width];
    }
  }
}

// Copies rows that begin `at` floats into a line of that size. Beyond the line they are zero.
void GatherLine(const MatrixView<float>& rows, int64_t size, int64_t at, float* to, int64_t step) {
  const int64_t count = rows.columns;
  for (int64_t i = 0; i < rows.rows;) {
    const int64_t from = at + i * rows.row_step;
    float* patch = to + i * step;
    if (from >= 0 && from + count <= size) {
      const int64_t whole = std::min(rows.rows - i, (size - count - from) / rows.row_step + 1);
      PanelLoops::Best().copy({rows.data + from, whole, count, rows.row_step}, patch, step);
      i += whole;
      continue;
    }
    std::fill_n(patch, count, 0.0F);
    const int64_t first = std::max<int64_t>(from, 0);
    const int64_t last = std::min(from + count, size);
    if (first < last) std::copy(rows.data + first, rows.data + last, patch + (first - from));
    ++i;
  }
}

std::optional<PackedLayer> ProductOf(const OpContext& op) {
  const Shape& stored = op.Input("Weights").shape;
  if (stored.size() != 2) return std::nullopt;
  const bool is_transposed = op.Bool("transposed");
  PackedLayer layer{
      {stored[is_transposed ? 0 : 1], stored[is_transposed ? 1 : 0], 1, is_transposed}};
  layer.x.image = layer.x.result = op.Input("X").shape[0];
  return layer;
}

std::optional<PackedLayer> ConvolutionOf(const OpContext& op) {
  const Window window = Window::Of(op);
  const Shape& filter = op.Input("Weights").shape;
  PackedLayer layer{{filter[0], filter[1], Numel(window.kernel), true}, op.Input("X").shape[0]};
  layer.is_depthwise = window.groups > 1;
  if (window.rank() > 2 || (layer.is_depthwise && (filter[0] != window.groups || filter[1] != 1)))
    return std::nullopt;
  const Shape result = window.Positions();
  const auto axis = [&](int64_t i) {
    return WindowAxis{window.image[i],   result[i],           window.kernel[i],
                      window.strides[i], window.dilations[i], window.pads[i]};
  };
  layer.x = axis(window.rank() - 1);
  if (window.rank() == 2) layer.y = axis(0);
  return layer;
}

}  // namespace

PackedWeights::PackedWeights(const Sizes& sizes) {
  const int64_t width = PackedLoops::Best().width;
  const int64_t panels = CeilDiv(sizes.outputs, width);
  key_ = Join({"panels", Ints{sizes.outputs, sizes.inputs, sizes.taps, width},
               sizes.has_outputs_first ? "t" : ""});
  bytes_ = ByteSize(DataType::kFloat32, {panels, sizes.depth(), width});
  pack_ = [=](const void* from, void* to, bool may_discard) {
    Pack(sizes, width, static_cast<const float*>(from), static_cast<float*>(to), may_discard);
  };
  unpack_ = [=](const void* from, void* to) {
    Unpack(sizes, width, static_cast<const float*>(from), static_cast<float*>(to));
  };
}

std::shared_ptr<const float> PackedWeights::Of(const Tensor& weights) const {
  const auto packed =
      weights.offset() == 0
          ? weights.storage()->Rearranged(key_, bytes_, pack_, unpack_)
          : weights.storage()->Derived(Join({key_, weights.offset()}), bytes_,
                                       [&](void* to) { pack_(weights.raw(), to, false); });
  return {packed, reinterpret_cast<const float*>(packed->data())};
}

std::optional<LayerActivation> LayerActivation::Of(const OpContext& op) {
  const std::string& type = op.def().type;
  if (type == "relu") return LayerActivation{Bounds{.low = 0}};
  if (type == "relu6" && op.Float("threshold") >= 0)
    return LayerActivation{Bounds{0, static_cast<float>(op.Float("threshold"))}};
  const MapLoop loop = ActivationLoop(type, DataType::kFloat32, false);
  if (loop == nullptr) return std::nullopt;
  return LayerActivation{std::nullopt, loop, ParametersOf(op)};
}

void LayerActivation::MapRows(float* first, int64_t rows, int64_t columns, int64_t step) const {
  if (loop == nullptr) return;
  const int64_t runs = columns == step ? 1 : rows;
  for (int64_t run = 0; run < runs; ++run) {
    auto* bytes = reinterpret_cast<std::byte*>(first + run * step);
    loop(parameters, bytes, nullptr, bytes, 0, columns * rows / runs);
  }
}

std::optional<PackedLayer> PackedLayer::Of(const OpContext& op, std::span<const OpCall> fused) {
  std::optional<PackedLayer> layer = op.HasAttr("image") ? ConvolutionOf(op) : ProductOf(op);
  // Fewer outputs would leave most lanes of a vector idle.
  if (!layer || layer->outputs < 8 || op.Input("X").numel() == 0) return std::nullopt;
  if (!op.Bool("activates")) return layer;
  const auto activation = LayerActivation::Of({fused.back(), op.table()});
  if (!activation) return std::nullopt;
  layer->activation = *activation;
  return layer;
}

bool PackedLayer::is_pointwise() const {
  const auto is_same = [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad == 0 && axis.result == axis.image;
  };
  return !is_depthwise && is_same(y) && is_same(x);
}

void PackedLayer::GatherPatches(const float* images, int64_t first, int64_t count, int64_t begin,
                                int64_t end, float* to, int64_t step) const {
  const int64_t size = x.image * inputs;
  // Taps that follow each other in the image are copied as one.
  const int64_t run = x.dilation == 1 ? x.kernel * inputs : inputs;
  for (int64_t done = 0; done < count;) {
    const int64_t line = (first + done) / x.result;
    const int64_t column = (first + done) % x.result;
    const int64_t pixels = std::min(count - done, x.result - column);
    const float* image = images + line / y.result * y.image * size;
    for (int64_t k = begin; k < end;) {
      const int64_t length = std::min(end - k, run - k % run);
      const int64_t row = y.First(line % y.result) + k / (x.kernel * inputs) * y.dilation;
      const int64_t left = x.First(column) + k / inputs % x.kernel * x.dilation;
      const bool is_inside = 0 <= row && row < y.image;
      GatherLine({image + (is_inside ? row : 0) * size, pixels, length, x.stride * inputs},
                 is_inside ? size : 0, left * inputs + k % inputs, to + done * step + k - begin,
                 step);
      k += length;
    }
    done += pixels;
  }
}

LayerData::LayerData(const KernelContext& run, const PackedWeights& weights)
    : panels(weights.Of(run.InputTensor("Weights"))),
      x(run.In<float>("X")),
      bias(run.In<float>("Bias")),
      residual(run.In<float>("Residual")),
      out(run.Out<float>("Out")) {}

TaskGrid::TaskGrid(int64_t rows, int64_t most_rows, int64_t panels, Costs costs, bool is_small)
    : rows_(rows), panels_(panels), blocks_(CeilDiv(rows, most_rows)) {
  const int64_t threads = is_small ? 1 : NumThreads();
  const int64_t least_blocks = blocks_;
  const int64_t most_blocks =
      std::min(least_blocks + threads, CeilDiv(rows, PackedLoops::kTileRows));
  double soonest = std::numeric_limits<double>::infinity();
  for (int64_t blocks = least_blocks; blocks <= most_blocks; ++blocks) {
    for (int64_t groups = 1; groups <= std::min(threads, panels); ++groups) {
      const auto height = static_cast<double>(rows) / static_cast<double>(blocks);
      const auto width = static_cast<double>(CeilDiv(panels, groups));
      const double time = static_cast<double>(CeilDiv(blocks * groups, threads)) *
                          (height * width + height * costs.of_row + width * costs.of_panel);
      if (time >= soonest) continue;
      soonest = time;
      blocks_ = blocks;
      groups_ = groups;
    }
  }
}

int64_t TaskGrid::most_rows() const {
  return CeilDiv(CeilDiv(rows_, PackedLoops::kTileRows), blocks_) * PackedLoops::kTileRows;
}

TaskGrid::Task TaskGrid::At(int64_t index) const {
  const auto row = [&](int64_t block) {
    const int64_t tiles = CeilDiv(rows_, PackedLoops::kTileRows);
    return std::min(rows_, CeilDiv(tiles * block, blocks_) * PackedLoops::kTileRows);
  };
  const auto panel = [&](int64_t group) { return panels_ * group / groups_; };
  const int64_t block = index / groups_;
  const int64_t group = index % groups_;
  return {row(block), row(block + 1) - row(block), panel(group), panel(group + 1) - panel(group)};
}

}  // namespace oarlock::cpu
