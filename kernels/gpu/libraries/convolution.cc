// The three convolutions on cuDNN. It is given only the algorithms that repeat their results and
// multiply directly: FFT and Winograd lose digits, and spread a NaN beyond its windows.
#include <optional>
#include <utility>

#include "kernels/gpu/libraries/cudnn.h"
#include "kernels/gpu/movement.h"
#include "kernels/gpu/products.h"
#include "kernels/gpu/window.h"

namespace oarlock::gpu {
namespace {

constexpr size_t kMostWorkspace = size_t{1} << 30;

// cuDNN pads both sides of an axis alike. Any other padding, or cropping, is done in a copy.
class Framing {
 public:
  Framing(const Window& window, const Ints& image) : image_(image), framed_(image) {
    for (int i = 0; i < window.rank; ++i) {
      const Window::Axis& axis = window.axes[3 - window.rank + i];
      pads.push_back(std::max<int64_t>(std::min(axis.pad_before, axis.pad_after), 0));
      shifts_.push_back(axis.pad_before - pads[i]);
      framed_[2 + i] =
          std::max<int64_t>(axis.image + axis.pad_before + axis.pad_after - 2 * pads[i], 0);
    }
  }

  const Ints& shape() const { return framed_; }
  bool is_needed() const { return framed_ != image_ || shifts_ != Ints(image_.size(), 0); }

  // Of the part that the image and its frame have in common.
  StridedCopy Copy(OarlockDtype dtype, const Ints& order, bool into_frame) const {
    Ints common;
    Ints in_image;
    Ints in_frame;
    for (size_t i = 0; i < image_.size(); ++i) {
      in_image.push_back(std::max<int64_t>(-shifts_[i], 0));
      in_frame.push_back(std::max<int64_t>(shifts_[i], 0));
      common.push_back(
          std::max<int64_t>(std::min(image_[i] - in_image[i], framed_[i] - in_frame[i]), 0));
    }
    const View image = View::At(Strides(image_, order), in_image);
    const View frame = View::At(Strides(framed_, order), in_frame);
    return {dtype, common, into_frame ? frame : image, into_frame ? image : frame};
  }

  Ints pads;

 private:
  Ints image_;
  Ints framed_;
  Ints shifts_{0, 0};
};

Owned<cudnnFilterDescriptor_t> DescribeFilter(const Meta& filter, bool channels_last) {
  const std::vector<int> sizes = ImageSizes(filter.shape);
  auto descriptor = Create(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor);
  OARLOCK_CUDNN(cudnnSetFilterNdDescriptor, descriptor.get(), CudnnType(filter.dtype),
                channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW,
                static_cast<int>(sizes.size()), sizes.data());
  return descriptor;
}

Owned<cudnnConvolutionDescriptor_t> DescribeWindow(const Window& window, Ints pads,
                                                   OarlockDtype dtype, bool allows_tf32) {
  const int rank = std::max(window.rank, 2);
  pads.insert(pads.begin(), rank - window.rank, 0);
  std::vector<int> strides;
  std::vector<int> dilations;
  for (int i = 3 - rank; i < 3; ++i) {
    strides.push_back(static_cast<int>(window.axes[i].stride));
    dilations.push_back(static_cast<int>(window.axes[i].dilation));
  }
  auto descriptor = Create(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor);
  OARLOCK_CUDNN(cudnnSetConvolutionNdDescriptor, descriptor.get(), rank,
                std::vector<int>(pads.begin(), pads.end()).data(), strides.data(), dilations.data(),
                CUDNN_CROSS_CORRELATION, IsHalf(dtype) ? CUDNN_DATA_FLOAT : CudnnType(dtype));
  OARLOCK_CUDNN(cudnnSetConvolutionGroupCount, descriptor.get(), static_cast<int>(window.groups));
  // cuDNN's default takes TF32.
  const bool is_exact = dtype == OARLOCK_FLOAT32 && !allows_tf32;
  OARLOCK_CUDNN(cudnnSetConvolutionMathType, descriptor.get(),
                IsHalf(dtype) ? CUDNN_TENSOR_OP_MATH
                : is_exact    ? CUDNN_FMA_MATH
                              : CUDNN_DEFAULT_MATH);
  return descriptor;
}

struct Descriptors {
  Owned<cudnnTensorDescriptor_t> image;
  Owned<cudnnFilterDescriptor_t> filter;
  Owned<cudnnTensorDescriptor_t> result;
  Owned<cudnnConvolutionDescriptor_t> window;
};

// Each of the three says which slots hold the image, the filter and the result; which of those
// cuDNN takes first and second, and which it gives; and how to call it.
struct Forward {
  static constexpr std::array kRoles{"X", "Filter", "Out"};
  static constexpr std::array kInputs{"X", "Filter"};
  static auto Operands(const Descriptors& d) { return std::tuple(d.image, d.filter, d.result); }

  using Candidate = cudnnConvolutionFwdAlgoPerf_t;
  static constexpr std::array kAllowed{CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM,
                                       CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                                       CUDNN_CONVOLUTION_FWD_ALGO_GEMM};
  static constexpr auto kRank = cudnnGetConvolutionForwardAlgorithm_v7;
  static constexpr auto kWorkspace = cudnnGetConvolutionForwardWorkspaceSize;
  static constexpr auto kQueue = cudnnConvolutionForward;
};

struct BackwardData {
  static constexpr std::array kRoles{"Out", "Filter", "X"};
  static constexpr std::array kInputs{"Filter", "X"};
  static auto Operands(const Descriptors& d) { return std::tuple(d.filter, d.result, d.image); }

  using Candidate = cudnnConvolutionBwdDataAlgoPerf_t;
  static constexpr std::array kAllowed{CUDNN_CONVOLUTION_BWD_DATA_ALGO_1};
  static constexpr auto kRank = cudnnGetConvolutionBackwardDataAlgorithm_v7;
  static constexpr auto kWorkspace = cudnnGetConvolutionBackwardDataWorkspaceSize;
  static constexpr auto kQueue = cudnnConvolutionBackwardData;
};

struct BackwardFilter {
  static constexpr std::array kRoles{"X", "Out", "Y"};
  static constexpr std::array kInputs{"X", "Y"};
  static auto Operands(const Descriptors& d) { return std::tuple(d.image, d.result, d.filter); }

  using Candidate = cudnnConvolutionBwdFilterAlgoPerf_t;
  static constexpr std::array kAllowed{CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1};
  static constexpr auto kRank = cudnnGetConvolutionBackwardFilterAlgorithm_v7;
  static constexpr auto kWorkspace = cudnnGetConvolutionBackwardFilterWorkspaceSize;
  static constexpr auto kQueue = cudnnConvolutionBackwardFilter;
};

// By cuDNN's heuristics, not by timing, so that every process makes the same choice.
template <class Direction>
auto ChooseAlgorithm(const Prepare& ctx, const Descriptors& described)
    -> std::optional<typename Direction::Candidate> {
  const auto [first, second, out] = Direction::Operands(described);
  std::vector<typename Direction::Candidate> ranked(16);
  int count = 0;
  if (Direction::kRank(Cudnn(ctx), first.get(), second.get(), described.window.get(), out.get(),
                       static_cast<int>(ranked.size()), &count,
                       ranked.data()) != CUDNN_STATUS_SUCCESS)
    return std::nullopt;
  ranked.resize(count);
  for (auto& candidate : ranked) {
    if (candidate.status == CUDNN_STATUS_SUCCESS &&
        std::ranges::count(Direction::kAllowed, candidate.algo) > 0 &&
        Direction::kWorkspace(Cudnn(ctx), first.get(), second.get(), described.window.get(),
                              out.get(), candidate.algo,
                              &candidate.memory) == CUDNN_STATUS_SUCCESS &&
        candidate.memory <= kMostWorkspace)
      return candidate;
  }
  return std::nullopt;
}

// Tensor cores want the channels last. Other floats stay as they come.
bool PrefersChannelsLast(Prepare& ctx) {
  const Meta x = ctx.KeepOrder("X");
  return IsHalf(x.dtype) ||
         (x.dtype == OARLOCK_FLOAT32 && x.rank() < 5 && x.order == ChannelsLast(x.rank()));
}

template <class Direction, bool kChannelsLast>
Kernel PrepareConvolution(Prepare& ctx) {
  if (kChannelsLast && !PrefersChannelsLast(ctx)) return {};
  const Window window(ctx);
  const Ints order = kChannelsLast ? ChannelsLast(window.rank + 2) : PlainOrder(window.rank + 2);
  for (const char* slot : Direction::kInputs) ctx.RequireOrder(slot, order);
  ctx.SetOutputOrder("Out", order);

  const auto meta_of = [&](const char* slot) {
    return std::string_view(slot) == "Out" ? ctx.Output(slot) : ctx.Input(slot);
  };
  const Meta image = meta_of(Direction::kRoles[0]);
  const Meta filter = meta_of(Direction::kRoles[1]);
  const Meta result = meta_of(Direction::kRoles[2]);
  const OarlockDtype dtype = image.dtype;
  const Framing framing(window, image.shape);
  for (const Ints& shape : {image.shape, framing.shape(), filter.shape, result.shape}) {
    if (!IsCountable(Product(shape))) return {};
  }

  const Descriptors described{DescribeImage(dtype, framing.shape(), kChannelsLast),
                              DescribeFilter(filter, kChannelsLast),
                              DescribeImage(dtype, result.shape, kChannelsLast),
                              DescribeWindow(window, framing.pads, dtype, ctx.AllowsTf32())};
  const auto chosen = ChooseAlgorithm<Direction>(ctx, described);
  if (!chosen) return {};
  ctx.SetDetail("algorithm " + std::to_string(chosen->algo) +
                (kChannelsLast ? ", channels last" : "") +
                (dtype == OARLOCK_FLOAT32 && ctx.AllowsTf32() ? ", tf32" : ""));

  constexpr bool kGivesImage = std::is_same_v<Direction, BackwardData>;
  const Scratch workspace = ctx.Reserve(static_cast<int64_t>(chosen->memory));
  const Scratch frame =
      ctx.Reserve(framing.is_needed() ? Product(framing.shape()) * SizeOf(dtype) : 0);
  const StridedCopy reframe = framing.Copy(dtype, order, !kGivesImage);
  const bool has_bias = std::is_same_v<Direction, Forward> && ctx.Has("Bias");
  const Lines channels{result.numel() / result.shape[1] / result.strides[1], result.shape[1],
                       result.strides[1]};
  return
      [=, algorithm = chosen->algo, image_bytes = image.numel() * SizeOf(dtype)](const Run& run) {
        const void* first = run.In(Direction::kInputs[0]).data;
        void* out = run.Out("Out").data;
        void* framed = run.At(frame);
        if (framed != nullptr && !kGivesImage) {
          run.Zero(framed, frame.bytes);
          reframe(run, framed, std::exchange(first, framed));
        }
        const bool crops = framed != nullptr && kGivesImage;
        const auto [first_is, second_is, out_is] = Direction::Operands(described);
        CheckCudnn(Direction::kQueue(Cudnn(run), One(dtype), first_is.get(), first, second_is.get(),
                                     run.In(Direction::kInputs[1]).data, described.window.get(),
                                     algorithm, run.At(workspace), workspace.bytes, Zero(),
                                     out_is.get(), crops ? framed : out),
                   "cuDNN's convolution");
        if (crops) {
          run.Zero(out, image_bytes);
          reframe(run, out, framed);
        }
        if (has_bias) AddBias(run, channels);
      };
}

template <class Direction>
void RegisterConvolution(const char* type) {
  RegisterLibrary("cudnn", type, kFloats, PrepareConvolution<Direction, true>);
  RegisterLibrary("cudnn", type, kFloats, PrepareConvolution<Direction, false>);
}

}  // namespace

OARLOCK_GPU_KERNELS() {
  RegisterConvolution<Forward>("prim.conv");
  RegisterConvolution<BackwardData>("prim.conv_transpose");
  RegisterConvolution<BackwardFilter>("prim.conv_filter");
}

}  // namespace oarlock::gpu
