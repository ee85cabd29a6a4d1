// lstm and gru with their gradients. Unlike the ops' decompositions, they need no new steps for
// other lengths. A gradient runs the forward pass again, so that nothing need be kept for it.
#include <algorithm>

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/sequences.h"
#include "kernels/cpu/types.h"
#include "kernels/cpu/unary.h"
#include "operators/recurrent.h"
#include "platform/parallel.h"

namespace oarlock::cpu {
namespace {

// Packs the rows by step. Within a step the longest sequence comes first, so those that reach the
// next step are the first of this one.
struct Schedule {
  explicit Schedule(const KernelContext& ctx) {
    const Ints& offsets = InnermostOffsets(ctx, "Input");
    const auto length = [&](int64_t i) { return offsets[i + 1] - offsets[i]; };
    const bool is_reversed = ctx.Bool("is_reverse");
    order = Iota(0, std::ssize(offsets) - 1);
    std::ranges::stable_sort(order, std::greater{}, length);
    for (int64_t t = 0; std::ssize(rows) < offsets.back(); ++t) {
      for (size_t k = 0; k < order.size() && t < length(order[k]); ++k)
        rows.push_back(is_reversed ? offsets[order[k] + 1] - 1 - t : offsets[order[k]] + t);
      starts.push_back(std::ssize(rows));
    }
  }

  int64_t steps() const { return std::ssize(starts) - 1; }
  int64_t count(int64_t t) const { return starts[t + 1] - starts[t]; }

  Ints order;  // Of the sequences.
  Ints rows;   // Of the input, for each packed one.
  Ints starts{0};
};

template <class T>
class Matrix {
 public:
  Matrix(int64_t rows, int64_t width) : values_(kDataTypeOf<T>, {rows, width}), width_(width) {}

  T* operator[](int64_t row) const { return data_ + row * width_; }
  MatrixView<T> Rows(int64_t first, int64_t count) const { return {(*this)[first], count, width_}; }
  MatrixView<T> All() const { return Rows(0, values_.shape()[0]); }
  void Clear() const { std::fill_n(data_, values_.numel(), T{}); }

 private:
  Tensor values_;
  int64_t width_;
  T* data_ = values_.mutable_data<T>();
};

template <class T>
class Activation {
 public:
  Activation(const KernelContext& ctx, std::string_view attr) : name_(ctx.String(attr)) {
    if (name_ != "identity") loop_ = ActivationLoop(name_, kDataTypeOf<T>, false);
    if (name_ != "identity") gradient_loop_ = ActivationLoop(name_, kDataTypeOf<T>, true);
    Apply(&ceiling_, 1);
  }

  void Apply(T* x, int64_t count) const {
    for (int64_t i = 0; saturates_ && i < count; ++i) x[i] = x[i] > kLimit ? kLimit : x[i];
    if (loop_ != nullptr) loop_({}, Bytes(x), nullptr, Bytes(x), 0, count);
  }

  // Turns the gradient of `out` into that of what it was made from.
  void Reverse(T* out, T* grad, int64_t count) const {
    if (loop_ != nullptr) gradient_loop_({}, Bytes(out), Bytes(grad), Bytes(grad), 0, count);
    for (int64_t i = 0; saturates_ && i < count; ++i) grad[i] = out[i] >= ceiling_ ? 0 : grad[i];
  }

 private:
  static constexpr auto kLimit = static_cast<T>(kLargestLogit);
  static std::byte* Bytes(T* x) { return reinterpret_cast<std::byte*>(x); }

  std::string name_;
  bool saturates_ = name_ == "sigmoid";
  T ceiling_ = kLimit;
  MapLoop loop_ = nullptr;
  MapLoop gradient_loop_ = nullptr;
};

// What both layers do with their input, bias and states.
template <class T>
class Layer {
 protected:
  explicit Layer(const KernelContext& context)
      : ctx(context), size(ctx.Input("Weight").shape[0]), width(ctx.Input("Input").shape[1]) {}

  // Calls visit(rank of the sequence, packed row) for the rows of a step.
  void ForEachRow(int64_t t, FunctionRef<void(int64_t, int64_t)> visit) const {
    ParallelFor(plan.count(t), GrainFor(4 * width), [&](int64_t begin, int64_t end) {
      for (int64_t k = begin; k < end; ++k) visit(k, plan.starts[t] + k);
    });
  }

  // The input and the bias, in so many columns from `first` on.
  void Begin(int64_t row, int64_t first, int64_t count, T* to) const {
    const T* x = input + plan.rows[row] * width + first;
    for (int64_t i = 0; i < count; ++i) to[i] = x[i] + (bias != nullptr ? bias[first + i] : 0);
  }

  // Gives each row of the step its sequence's state from the step before.
  void Inherit(int64_t t, const char* first, const Matrix<T>& states,
               const Matrix<T>& before) const {
    if (t > 0) {
      std::copy_n(states[plan.starts[t - 1]], plan.count(t) * size, before[plan.starts[t]]);
      return;
    }
    std::fill_n(before[0], plan.count(0) * size, T{});
    for (int64_t k = 0; ctx.Has(first) && k < plan.count(0); ++k)
      std::copy_n(ctx.In<T>(first) + plan.order[k] * size, size, before[k]);
  }

  // Row i of `from` becomes row rows[i] of the output, from that column on.
  void Unpack(const MatrixView<T>& from, const Ints& rows, const char* slot,
              int64_t column = 0) const {
    if (!ctx.HasOutput(slot)) return;
    T* to = ctx.Out<T>(slot) + column;
    const int64_t step = ctx.Output(slot).shape[1];
    for (int64_t i = 0; i < from.rows; ++i)
      std::copy_n(from.data + i * from.columns, from.columns, to + rows[i] * step);
  }

  void AddArrived(const T* arrived, int64_t row, T* grad) const {
    for (int64_t i = 0; arrived != nullptr && i < size; ++i)
      grad[i] += arrived[plan.rows[row] * size + i];
  }

  // Sets the gradients of the input and the bias, in the columns of these gates.
  void SetGateGradients(const Matrix<T>& gates, int64_t column) const {
    const MatrixView<T> all = gates.All();
    Unpack(all, plan.rows, "Input@GRAD", column);
    SetBiasGradient(column, all.columns, [&](int64_t row, int64_t i) { return gates[row][i]; });
  }

  template <class Term>
  void SetBiasGradient(int64_t column, int64_t count, const Term& term) const {
    if (!ctx.HasOutput("Bias@GRAD")) return;
    std::vector<double> sums(count);
    for (int64_t row = 0; row < total; ++row) {
      for (int64_t i = 0; i < count; ++i) sums[i] += term(row, i);
    }
    std::ranges::copy(sums, ctx.Out<T>("Bias@GRAD") + column);
  }

  const KernelContext& ctx;
  int64_t size;
  int64_t width;
  Schedule plan{ctx};
  int64_t total = std::ssize(plan.rows);
  const T* input = ctx.In<T>("Input");
  const T* bias = ctx.In<T>("Bias");
  Activation<T> gate{ctx, "gate_activation"};
  Matrix<T> hidden{total, size};
  Matrix<T> last_hidden{total, size};
};

template <class T>
class Lstm : Layer<T> {
  using Layer<T>::ctx, Layer<T>::size, Layer<T>::width, Layer<T>::plan, Layer<T>::total;
  using Layer<T>::gate, Layer<T>::hidden, Layer<T>::last_hidden;

 public:
  explicit Lstm(const KernelContext& context) : Layer<T>(context) {
    for (int64_t t = 0; t < plan.steps(); ++t) {
      this->Inherit(t, "H0", hidden, last_hidden);
      this->Inherit(t, "C0", cell_, last_cell_);
      for (int64_t row = plan.starts[t]; row < plan.starts[t + 1]; ++row)
        this->Begin(row, 0, width, gates_[row]);
      Gemm(last_hidden.Rows(plan.starts[t], plan.count(t)), weight_, gates_[plan.starts[t]], true);
      this->ForEachRow(t, [&](int64_t /*rank*/, int64_t row) { Step(row); });
    }
  }

  void SetOutputs() const {
    this->Unpack(hidden.All(), plan.rows, "Hidden");
    this->Unpack(cell_.All(), plan.rows, "Cell");
  }

  void SetGradients() const {
    const Matrix<T> d_gates(total, width);
    const Matrix<T> d_hidden(std::ssize(plan.order), size);
    const Matrix<T> d_cell(std::ssize(plan.order), size);
    d_hidden.Clear();
    d_cell.Clear();
    const T* to_hidden = ctx.template In<T>("Hidden@GRAD");
    const T* to_cell = ctx.template In<T>("Cell@GRAD");
    for (int64_t t = plan.steps() - 1; t >= 0; --t) {
      this->ForEachRow(t, [&](int64_t rank, int64_t row) {
        this->AddArrived(to_hidden, row, d_hidden[rank]);
        this->AddArrived(to_cell, row, d_cell[rank]);
        StepBack(row, d_hidden[rank], d_cell[rank], d_gates[row]);
      });
      Gemm(d_gates.Rows(plan.starts[t], plan.count(t)), weight_.Transposed(), d_hidden[0]);
    }
    this->Unpack(d_hidden.All(), plan.order, "H0@GRAD");
    this->Unpack(d_cell.All(), plan.order, "C0@GRAD");
    this->SetGateGradients(d_gates, 0);
    for (int64_t k = 1; peepholes_ != nullptr && k < 4; ++k) {
      const Matrix<T>& seen = k < 3 ? last_cell_ : cell_;
      this->SetBiasGradient((3 + k) * size, size, [&](int64_t row, int64_t i) {
        return d_gates[row][k * size + i] * seen[row][i];
      });
    }
    if (T* out = ctx.template Out<T>("Weight@GRAD"))
      Gemm(last_hidden.All().Transposed(), d_gates.All(), out);
  }

 private:
  // Adds `from`, times the peephole weights of gate k, to `to`.
  void Peep(int64_t k, const T* from, T* to) const {
    for (int64_t i = 0; peepholes_ != nullptr && i < size; ++i)
      to[i] += peepholes_[(k - 1) * size + i] * from[i];
  }

  // The gates are candidate, input, forget and output.
  void Step(int64_t row) const {
    T* g = gates_[row];
    const T* last = last_cell_[row];
    T* cell = cell_[row];
    T* squashed = squashed_[row];
    T* out = hidden[row];
    for (const int64_t k : {1, 2}) Peep(k, last, g + k * size);
    candidate_.Apply(g, size);
    gate.Apply(g + size, 2 * size);
    for (int64_t i = 0; i < size; ++i)
      squashed[i] = cell[i] = g[size + i] * g[i] + g[2 * size + i] * last[i];
    Peep(3, cell, g + 3 * size);
    gate.Apply(g + 3 * size, size);
    squash_.Apply(squashed, size);
    for (int64_t i = 0; i < size; ++i) out[i] = g[3 * size + i] * squashed[i];
  }

  // Leaves the gradient of the cell before in d_cell, and uses d_hidden up.
  void StepBack(int64_t row, T* d_hidden, T* d_cell, T* d) const {
    T* g = gates_[row];
    T* squashed = squashed_[row];
    const T* last = last_cell_[row];
    for (int64_t i = 0; i < size; ++i) {
      d[3 * size + i] = d_hidden[i] * squashed[i];
      d_hidden[i] *= g[3 * size + i];
    }
    gate.Reverse(g + 3 * size, d + 3 * size, size);
    squash_.Reverse(squashed, d_hidden, size);
    Peep(3, d + 3 * size, d_cell);
    for (int64_t i = 0; i < size; ++i) {
      const T whole = d_cell[i] + d_hidden[i];
      d[i] = whole * g[size + i];
      d[size + i] = whole * g[i];
      d[2 * size + i] = whole * last[i];
      d_cell[i] = whole * g[2 * size + i];
    }
    candidate_.Reverse(g, d, size);
    gate.Reverse(g + size, d + size, 2 * size);
    for (const int64_t k : {1, 2}) Peep(k, d + k * size, d_cell);
  }

  MatrixView<T> weight_{ctx.template In<T>("Weight"), size, width};
  const T* peepholes_ = ctx.Bool("use_peepholes") ? this->bias + width : nullptr;
  Activation<T> candidate_{ctx, "candidate_activation"};
  Activation<T> squash_{ctx, "cell_activation"};
  Matrix<T> gates_{total, width};
  Matrix<T> cell_{total, size};
  Matrix<T> last_cell_{total, size};
  Matrix<T> squashed_{total, size};
};

template <class T>
class Gru : Layer<T> {
  using Layer<T>::ctx, Layer<T>::size, Layer<T>::plan, Layer<T>::total;
  using Layer<T>::gate, Layer<T>::hidden, Layer<T>::last_hidden;

 public:
  explicit Gru(const KernelContext& context) : Layer<T>(context) {
    for (int64_t t = 0; t < plan.steps(); ++t) {
      const int64_t first = plan.starts[t];
      this->Inherit(t, "H0", hidden, last_hidden);
      for (int64_t row = first; row < plan.starts[t + 1]; ++row) {
        this->Begin(row, 0, 2 * size, gates_[row]);
        this->Begin(row, 2 * size, size, fresh_[row]);
      }
      Gemm(last_hidden.Rows(first, plan.count(t)), gate_weight_, gates_[first], true);
      this->ForEachRow(t, [&](int64_t /*rank*/, int64_t row) {
        gate.Apply(gates_[row], 2 * size);
        for (int64_t i = 0; i < size; ++i)
          reset_[row][i] = gates_[row][size + i] * last_hidden[row][i];
      });
      Gemm(reset_.Rows(first, plan.count(t)), fresh_weight_, fresh_[first], true);
      this->ForEachRow(t, [&](int64_t /*rank*/, int64_t row) {
        candidate_.Apply(fresh_[row], size);
        for (int64_t i = 0; i < size; ++i)
          hidden[row][i] = Taken(row, i) * fresh_[row][i] + Kept(row, i) * last_hidden[row][i];
      });
    }
  }

  void SetOutputs() const { this->Unpack(hidden.All(), plan.rows, "Hidden"); }

  void SetGradients() const {
    const Matrix<T> d_gates(total, 2 * size);
    const Matrix<T> d_fresh(total, size);
    const Matrix<T> d_hidden(std::ssize(plan.order), size);
    const Matrix<T> d_reset(std::ssize(plan.order), size);
    d_hidden.Clear();
    const T* arrived = ctx.template In<T>("Hidden@GRAD");
    const T sign = update_keeps_ ? -1 : 1;
    for (int64_t t = plan.steps() - 1; t >= 0; --t) {
      this->ForEachRow(t, [&](int64_t rank, int64_t row) {
        T* d = d_hidden[rank];
        this->AddArrived(arrived, row, d);
        for (int64_t i = 0; i < size; ++i) {
          d_gates[row][i] = sign * d[i] * (fresh_[row][i] - last_hidden[row][i]);
          d_fresh[row][i] = d[i] * Taken(row, i);
          d[i] *= Kept(row, i);
        }
        candidate_.Reverse(fresh_[row], d_fresh[row], size);
      });
      Gemm(d_fresh.Rows(plan.starts[t], plan.count(t)), fresh_weight_.Transposed(), d_reset[0]);
      this->ForEachRow(t, [&](int64_t rank, int64_t row) {
        for (int64_t i = 0; i < size; ++i) {
          d_gates[row][size + i] = d_reset[rank][i] * last_hidden[row][i];
          d_hidden[rank][i] += d_reset[rank][i] * gates_[row][size + i];
        }
        gate.Reverse(gates_[row], d_gates[row], 2 * size);
      });
      Gemm(d_gates.Rows(plan.starts[t], plan.count(t)), gate_weight_.Transposed(), d_hidden[0],
           true);
    }
    this->Unpack(d_hidden.All(), plan.order, "H0@GRAD");
    this->SetGateGradients(d_gates, 0);
    this->SetGateGradients(d_fresh, 2 * size);
    if (T* out = ctx.template Out<T>("Weight@GRAD")) {
      Gemm(last_hidden.All().Transposed(), d_gates.All(), out);
      Gemm(reset_.All().Transposed(), d_fresh.All(), out + 2 * size * size);
    }
  }

 private:
  // The shares of the candidate and of the state before.
  T Taken(int64_t row, int64_t i) const {
    return update_keeps_ ? 1 - gates_[row][i] : gates_[row][i];
  }
  T Kept(int64_t row, int64_t i) const {
    return update_keeps_ ? gates_[row][i] : 1 - gates_[row][i];
  }

  MatrixView<T> gate_weight_{ctx.template In<T>("Weight"), size, 2 * size};
  MatrixView<T> fresh_weight_{gate_weight_.data + 2 * size * size, size, size};
  bool update_keeps_ = ctx.Bool("origin_mode");
  Activation<T> candidate_{ctx, "activation"};
  Matrix<T> gates_{total, 2 * size};
  Matrix<T> reset_{total, size};
  Matrix<T> fresh_{total, size};
};

template <class Cell>
void RegisterLayer(const std::string& type, DataType dtype) {
  const auto unless_empty = [](const Kernel& kernel) {
    return [kernel](PrepareContext& ctx) {
      return ctx.Input("Input").numel() > 0 ? kernel : Kernel();
    };
  };
  RegisterShortcut(type, {dtype}, "steps",
                   unless_empty([](const KernelContext& ctx) { Cell(ctx).SetOutputs(); }));
  RegisterShortcut(type + "_grad", {dtype}, "steps",
                   unless_empty([](const KernelContext& ctx) { Cell(ctx).SetGradients(); }));
}

}  // namespace

OARLOCK_REGISTER() {
  RegisterLayer<Lstm<float>>("lstm", DataType::kFloat32);
  RegisterLayer<Lstm<double>>("lstm", DataType::kFloat64);
  RegisterLayer<Gru<float>>("gru", DataType::kFloat32);
  RegisterLayer<Gru<double>>("gru", DataType::kFloat64);
}

}  // namespace oarlock::cpu
