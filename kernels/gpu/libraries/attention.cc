// prim.attention on cuDNN's fused kernel, which takes 16-bit floats and never stores the scores.
// What it declines decomposes, as does the gradient.
#include "kernels/gpu/libraries/cudnn.h"

#if CUDNN_VERSION >= 91301

namespace oarlock::gpu {
namespace {

// An object of cuDNN's graph API. It keeps alive those that it names.
class Node {
 public:
  explicit Node(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t made = nullptr;
    OARLOCK_CUDNN(cudnnBackendCreateDescriptor, type, &made);
    descriptor_.reset(made, cudnnBackendDestroyDescriptor);
  }

  cudnnBackendDescriptor_t get() const { return descriptor_.get(); }

  template <class T>
  Node& Set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
            const std::vector<T>& values) {
    OARLOCK_CUDNN(cudnnBackendSetAttribute, get(), name, type, std::ssize(values),
                  static_cast<const void*>(values.data()));
    return *this;
  }

  Node& Set(cudnnBackendAttributeName_t name, const Node& other) {
    return Holding(other).Set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::vector{other.get()});
  }

  Node& Holding(const Node& other) {
    named_.push_back(other);
    return *this;
  }

  Node& Finalize() {
    OARLOCK_CUDNN(cudnnBackendFinalize, get());
    return *this;
  }

 private:
  std::vector<Node> named_;
  std::shared_ptr<void> descriptor_;
};

enum Id : int64_t { kQuery = 1, kKey, kValue, kOut, kScale };

Node Tensor(Id id, cudnnDataType_t dtype, const Ints& shape) {
  return Node(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, Ints{id})
      .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, std::vector{dtype})
      .Set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, shape)
      .Set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, Strides(shape))
      .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, Ints{16})
      .Set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN,
           std::vector{static_cast<uint8_t>(id == kScale)})
      .Finalize();
}

Node Graph(const Prepare& ctx) {
  const cudnnDataType_t dtype = CudnnType(ctx.Input("Q").dtype);
  const Node attention =
      Node(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR)
          .Set(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, Tensor(kQuery, dtype, ctx.Input("Q").shape))
          .Set(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, Tensor(kKey, dtype, ctx.Input("K").shape))
          .Set(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, Tensor(kValue, dtype, ctx.Input("V").shape))
          .Set(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, Tensor(kOut, dtype, ctx.Output("Out").shape))
          .Set(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC,
               Tensor(kScale, CUDNN_DATA_FLOAT, {1, 1, 1, 1}))
          .Finalize();
  return Node(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, std::vector{Cudnn(ctx)})
      .Set(CUDNN_ATTR_OPERATIONGRAPH_OPS, attention)
      .Finalize();
}

// That of the engine that cuDNN ranks first. Throws if it has none.
Node Plan(const Prepare& ctx) {
  const Node heuristics =
      Node(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
          .Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, Graph(ctx))
          .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, std::vector{CUDNN_HEUR_MODE_A})
          .Finalize();
  Node engine(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  cudnnBackendDescriptor_t filled = engine.get();
  int64_t found = 0;
  OARLOCK_CUDNN(cudnnBackendGetAttribute, heuristics.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS,
                CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &found, static_cast<void*>(&filled));
  if (found == 0) throw Failure(OARLOCK_FAILED, "cuDNN has no engine");
  return Node(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
      .Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, std::vector{Cudnn(ctx)})
      .Set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, engine.Holding(heuristics))
      .Finalize();
}

Kernel Attention(Prepare& ctx) {
  const Node plan = Plan(ctx);
  int64_t bytes = 0;
  int64_t count = 0;
  OARLOCK_CUDNN(cudnnBackendGetAttribute, plan.get(), CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                CUDNN_TYPE_INT64, 1, &count, &bytes);
  return [plan, workspace = ctx.Reserve(std::max<int64_t>(bytes, 1)),
          given = static_cast<float>(ctx.Float("scale"))](const Run& run) {
    float scale = given;
    const std::vector<void*> addresses{run.In("Q").data, run.In("K").data, run.In("V").data,
                                       run.Out("Out").data, &scale};
    const Node arguments =
        Node(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64,
                 Ints{kQuery, kKey, kValue, kOut, kScale})
            .Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses)
            .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
                 std::vector{run.At(workspace)})
            .Finalize();
    OARLOCK_CUDNN(cudnnBackendExecute, Cudnn(run), plan.get(), arguments.get());
  };
}

Kernel PrepareAttention(Prepare& ctx) {
  for (const char* slot : {"Q", "K", "V"}) {
    const Meta input = ctx.Input(slot);
    if (!IsCountable(input.numel()) || input.shape[3] % 8 != 0 || input.shape[2] == 1) return {};
    if (input.shape[0] > kLargestBatch || input.shape[1] > kLargestBatch) return {};
  }
  // Fused kernels commonly take the maximum of the scores before they scale them.
  if (!(ctx.Float("scale") > 0)) return {};
  try {
    return Attention(ctx);
  } catch (const Failure& failure) {
    // Any step may be the one at which cuDNN finds that the GPU or the sizes do not suit it.
    if (failure.status == OARLOCK_OUT_OF_MEMORY) throw;
    return {};
  }
}

}  // namespace

OARLOCK_GPU_KERNELS() { RegisterLibrary("cudnn", "prim.attention", kHalves, PrepareAttention); }

}  // namespace oarlock::gpu

#endif
