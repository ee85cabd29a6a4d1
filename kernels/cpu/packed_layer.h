#pragma once

#include <optional>

#include "kernels/cpu/packed_loops.h"
#include "kernels/cpu/unary.h"

namespace oarlock::cpu {

// Weights as panels of [tap, input, PackedLoops::width outputs], padded with zeros.
class PackedWeights {
 public:
  struct Sizes {
    int64_t depth() const { return taps * inputs; }

    int64_t outputs;
    int64_t inputs;
    int64_t taps;
    bool has_outputs_first;  // As stored: [output, input, tap], or else [input, output].
  };

  explicit PackedWeights(const Sizes& sizes);

  // They are kept until the tensor is next written.
  std::shared_ptr<const float> Of(const Tensor& weights) const;

 private:
  std::string key_;
  size_t bytes_;
  std::function<void(const void*, void*, bool)> pack_;
  std::function<void(const void*, void*)> unpack_;
};

// What follows a layer's sums: bounds that its loops apply, or a function for a second pass.
struct LayerActivation {
  // Nothing if the op is neither.
  static std::optional<LayerActivation> Of(const OpContext& op);

  void MapRows(float* first, int64_t rows, int64_t columns, int64_t step) const;

  std::optional<Bounds> bounds;
  MapLoop loop = nullptr;
  Parameters parameters{};
};

// A fused.conv over one or two axes with channels last, or a fused.matmul as an image of one row.
struct PackedLayer : PackedWeights::Sizes {
  // Nothing if the op is of another kind. `fused` ends with its activation, if it has one.
  static std::optional<PackedLayer> Of(const OpContext& op, std::span<const OpCall> fused);

  int64_t pixels() const { return batch * y.result * x.result; }
  bool is_pointwise() const;
  // Copies the part [begin, end) of the patches of `count` results, to rows that are `step` apart.
  void GatherPatches(const float* images, int64_t first, int64_t count, int64_t begin, int64_t end,
                     float* to, int64_t step) const;

  int64_t batch = 1;
  WindowAxis y;
  WindowAxis x;
  bool is_depthwise = false;  // It then has one input for each output.
  LayerActivation activation;
};

// The tensors of a layer in one run.
struct LayerData {
  LayerData(const KernelContext& run, const PackedWeights& weights);

  std::shared_ptr<const float> panels;
  const float* x;
  const float* bias;
  const float* residual;
  float* out;
};

// Cuts rows and panels into tasks, so that the last thread ends soonest.
class TaskGrid {
 public:
  // In units of the work of one row with one panel.
  struct Costs {
    double of_row;    // For each task that it is in.
    double of_panel;  // Likewise.
  };
  struct Task {
    int64_t row;
    int64_t rows;
    int64_t panel;
    int64_t panels;
  };

  TaskGrid(int64_t rows, int64_t most_rows, int64_t panels, Costs costs, bool is_small);

  int64_t size() const { return blocks_ * groups_; }
  int64_t most_rows() const;
  Task At(int64_t index) const;

 private:
  int64_t rows_;
  int64_t panels_;
  int64_t blocks_;
  int64_t groups_ = 1;
};

// Declines where it would not be the faster.
Kernel PreparePackedWinograd(PrepareContext& ctx, const PackedLayer& layer);

}  // namespace oarlock::cpu
