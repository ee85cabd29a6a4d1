// Enough primitives to train a perceptron on the device. Other ops fall back to the CPU.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "device.h"

namespace example {
namespace {

using Index = std::vector<int64_t>;

// A copy of a tensor's description, since queued work outlives the call.
template <class T>
struct View {
  explicit View(const OarlockTensor* tensor)
      : address(tensor->data),
        shape(tensor->shape, tensor->shape + tensor->rank),
        strides(tensor->strides, tensor->strides + tensor->rank) {}

  // Broadcasts as NumPy does.
  T& operator[](const Index& index) const {
    int64_t offset = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != 1) offset += index[index.size() - shape.size() + axis] * strides[axis];
    }
    return Flip<T>(address)[offset];
  }

  void ForEachIndex(const std::function<void(const Index&)>& visit) const {
    Index index(shape.size());
    for (bool more = std::count(shape.begin(), shape.end(), 0) == 0; more;) {
      visit(index);
      more = false;
      for (size_t axis = shape.size(); !more && axis-- > 0;) {
        index[axis] = (index[axis] + 1) % shape[axis];
        more = index[axis] != 0;
      }
    }
  }

  void* address;
  Index shape;
  Index strides;
};

// What a kernel sees of its call.
template <class T>
struct Launch {
  template <class Element = T>
  View<Element> In(const char* slot) const {
    return View<Element>(host->input(call, slot, 0));
  }
  View<T> Out(const char* slot = "Out") const { return View<T>(host->output(call, slot, 0)); }

  // Queues the setting of each element of an output to element(index).
  template <class Element>
  void Fill(const char* slot, const Element& element) const {
    stream.Queue([out = Out(slot), element] {
      out.ForEachIndex([&](const Index& index) { out[index] = static_cast<T>(element(index)); });
    });
  }

  OarlockCall* call;
  Stream& stream;
};

template <auto kFunction>
constexpr auto kUnary = [](const auto& launch) {
  launch.Fill("Out", [x = launch.In("X")](const Index& i) { return kFunction(x[i]); });
};

template <auto kFunction>
constexpr auto kBinary = [](const auto& launch) {
  launch.Fill("Out", [x = launch.In("X"), y = launch.In("Y")](const Index& i) {
    return kFunction(x[i], y[i]);
  });
};

constexpr auto kCopy = kUnary<[](auto x) { return x; }>;

constexpr auto kReluGradient = [](const auto& launch) {
  launch.Fill("X@GRAD", [out = launch.In("Out"), grad = launch.In("Out@GRAD")](const Index& i) {
    return out[i] <= 0 ? 0 : grad[i];
  });
};

constexpr auto kGelu = kUnary<[](double x) {
  const double gate = std::erfc(-x / std::numbers::sqrt2) / 2;
  return gate == 0 ? 0 : x * gate;
}>;

constexpr auto kSgd = [](const auto& launch) {
  launch.Fill("ParamOut", [param = launch.In("Param"), grad = launch.In("Grad"),
                           rate = launch.In("LearningRate")](const Index& i) {
    return param[i] - rate[Index(rate.shape.size())] * grad[i];
  });
};

constexpr auto kReduceSum = [](const auto& launch) {
  launch.Fill("Out", [](const Index& /*i*/) { return 0; });
  launch.stream.Queue([x = launch.In("X"), out = launch.Out()] {
    x.ForEachIndex([&](const Index& i) { out[i] += x[i]; });
  });
};

constexpr auto kMatmul = [](const auto& launch) {
  launch.Fill("Out", [x = launch.In("X"), y = launch.In("Y")](const Index& i) {
    Index left = i;
    Index right = i;
    double sum = 0;
    for (int64_t k = 0; k < x.shape.back(); ++k) {
      left.back() = right[i.size() - 2] = k;
      sum += static_cast<double>(x[left]) * y[right];
    }
    return sum;
  });
  if (host->input(launch.call, "Bias", 0) == nullptr) return;
  auto bias = launch.In("Bias");
  bias.shape = {launch.Out().shape.back()};
  bias.strides = {1};
  launch.Fill("Out", [out = launch.Out(), bias](const Index& i) { return out[i] + bias[i]; });
};

// An index that is out of range shows only when the work is done, as on a real device.
constexpr auto kGather = [](const auto& launch) {
  launch.Fill("Out", [x = launch.In("X"), rows = launch.template In<int64_t>("Index")](Index i) {
    i[0] = rows[{i[0]}];
    if (i[0] < 0 || i[0] >= x.shape[0]) {
      throw Failure(OARLOCK_BAD_INDEX, "prim.gather: an index must be in [0, " +
                                           std::to_string(x.shape[0]) + "), but got " +
                                           std::to_string(i[0]));
    }
    return x[i];
  });
};

OarlockStatus OnlyRows(OarlockCall* call, void* /*stream*/, void** /*state*/) {
  return host->attr_int(call, "axis") != 0 ? OARLOCK_DECLINED : OARLOCK_OK;
}

// A View follows any strides, so a transposed operand need not be copied first.
OarlockStatus KeepX(OarlockCall* call, void* /*stream*/, void** /*state*/) {
  host->keep_layout(call, "X");
  return OARLOCK_OK;
}

OarlockStatus KeepXAndY(OarlockCall* call, void* stream, void** state) {
  host->keep_layout(call, "Y");
  return KeepX(call, stream, state);
}

OarlockStatus OnlyExactGelu(OarlockCall* call, void* /*stream*/, void** /*state*/) {
  return host->attr_int(call, "approximate") != 0 ? OARLOCK_DECLINED : OARLOCK_OK;
}

template <auto kKernel, class T>
OarlockStatus Run(OarlockCall* call, void* stream, const void* /*state*/) {
  return Attempt([&] { kKernel(Launch<T>{call, Stream::From(stream)}); });
}

struct Table {
  template <auto kKernel>
  void Add(const char* op_type, decltype(OarlockKernel::prepare) prepare = nullptr) {
    for (const auto& [dtype, run] : {std::pair(OARLOCK_FLOAT32, &Run<kKernel, float>),
                                     {OARLOCK_FLOAT64, &Run<kKernel, double>}}) {
      kernels.push_back(new OarlockKernel{sizeof(OarlockKernel), op_type, "example",
                                          OARLOCK_DTYPE_BIT(dtype), prepare, nullptr, run});
    }
  }

  Table() {
    Add<kCopy>("prim.copy", KeepX);
    Add<kCopy>("prim.broadcast", KeepX);
    Add<kBinary<std::plus{}>>("prim.add", KeepXAndY);
    Add<kBinary<std::minus{}>>("prim.sub", KeepXAndY);
    Add<kBinary<std::multiplies{}>>("prim.mul", KeepXAndY);
    Add<kBinary<std::divides{}>>("prim.div", KeepXAndY);
    Add<kBinary<[](auto x, auto y) { return std::pow(x, y); }>>("prim.pow", KeepXAndY);
    Add<kReduceSum>("prim.reduce_sum", KeepX);
    Add<kMatmul>("prim.matmul", KeepXAndY);
    Add<kGather>("prim.gather", OnlyRows);
    Add<kSgd>("prim.sgd");
    Add<kUnary<[](auto x) { return x <= 0 ? 0 : x; }>>("relu");
    Add<kReluGradient>("relu_grad");
    Add<kUnary<[](auto x) { return std::log(x); }>>("log");
    Add<kUnary<[](auto x) { return 1 / x; }>>("reciprocal");
    Add<kGelu>("gelu", OnlyExactGelu);
  }

  std::vector<const OarlockKernel*> kernels;
};

}  // namespace

const std::vector<const OarlockKernel*>& Kernels() {
  static const auto* table = new Table;
  return table->kernels;
}

}  // namespace example
