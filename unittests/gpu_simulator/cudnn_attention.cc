// cuDNN's graph API, as far as one attention needs it.
#include <dlfcn.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "unittests/gpu_simulator/images.h"

using namespace simulator;

namespace {

using Ints = std::vector<int64_t>;

// The descriptors that need no GPU have a twin in the real library, which checks them.
struct Node {
  Node& Child(cudnnBackendAttributeName_t name) const {
    return *static_cast<Node*>(pointers.at(name)[0]);
  }

  std::map<cudnnBackendAttributeName_t, Ints> numbers;
  std::map<cudnnBackendAttributeName_t, std::vector<void*>> pointers;
  cudnnBackendDescriptor_t twin = nullptr;
  bool is_final = false;
};

template <class Function>
Function* RealOne(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libcudnn.so.9", RTLD_NOW | RTLD_NOLOAD), name));
}

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define REAL(function) RealOne<decltype(function)>(#function)

struct Heads {
  Heads(const Node& tensor, const void* data)
      : elements{data, TypeOf(static_cast<cudnnDataType_t>(
                           tensor.numbers.at(CUDNN_ATTR_TENSOR_DATA_TYPE)[0]))},
        sizes(tensor.numbers.at(CUDNN_ATTR_TENSOR_DIMENSIONS)),
        strides(tensor.numbers.at(CUDNN_ATTR_TENSOR_STRIDES)) {}

  int64_t At(int64_t head, int64_t step, int64_t k) const {
    return head / sizes[1] * strides[0] + head % sizes[1] * strides[1] + step * strides[2] +
           k * strides[3];
  }

  Elements elements;
  Ints sizes;
  Ints strides;
};

void Attend(const Heads& q, const Heads& k, const Heads& v, const Heads& out, double scale) {
  for (int64_t row = 0; row < q.sizes[0] * q.sizes[1] * q.sizes[2]; ++row) {
    const int64_t head = row / q.sizes[2];
    const int64_t step = row % q.sizes[2];
    std::vector<double> weights(k.sizes[2]);
    for (int64_t j = 0; j < k.sizes[2]; ++j) {
      for (int64_t i = 0; i < q.sizes[3]; ++i)
        weights[j] += scale * q.elements[q.At(head, step, i)] * k.elements[k.At(head, j, i)];
    }
    const double most = std::ranges::max(weights);
    double total = 0;
    for (double& weight : weights) total += weight = std::exp(weight - most);
    for (int64_t i = 0; i < v.sizes[3]; ++i) {
      double sum = 0;
      for (int64_t j = 0; j < k.sizes[2]; ++j) sum += weights[j] * v.elements[v.At(head, j, i)];
      out.elements.Set(out.At(head, step, i), sum / total);
    }
  }
}

}  // namespace

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* descriptor) {
  auto* node = new Node;
  *descriptor = node;
  const bool has_twin = type == CUDNN_BACKEND_TENSOR_DESCRIPTOR ||
                        type == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR ||
                        type == CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR;
  return has_twin ? REAL(cudnnBackendCreateDescriptor)(type, &node->twin) : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  auto* node = static_cast<Node*>(descriptor);
  if (node->twin != nullptr) REAL(cudnnBackendDestroyDescriptor)(node->twin);
  delete node;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* values) {
  Node& node = *static_cast<Node*>(descriptor);
  if (type == CUDNN_TYPE_INT64) {
    node.numbers[name].assign(static_cast<const int64_t*>(values),
                              static_cast<const int64_t*>(values) + count);
  } else if (type == CUDNN_TYPE_DATA_TYPE) {
    node.numbers[name] = {*static_cast<const cudnnDataType_t*>(values)};
  } else if (type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    node.pointers[name].assign(static_cast<void* const*>(values),
                               static_cast<void* const*>(values) + count);
  }
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    if (!node.Child(name).is_final) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
    values = static_cast<const void*>(&node.Child(name).twin);
  }
  if (node.twin == nullptr) return CUDNN_STATUS_SUCCESS;
  return REAL(cudnnBackendSetAttribute)(node.twin, name, type, count, values);
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  Node& node = *static_cast<Node*>(descriptor);
  node.is_final = true;
  return node.twin != nullptr ? REAL(cudnnBackendFinalize)(node.twin) : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t, int64_t, int64_t* count,
                                       void* values) {
  if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
    *count = 1;
    *static_cast<int64_t*>(values) = kWorkspaceBytes;
  } else {
    *count = Declines() ? 0 : 1;
    *static_cast<Node*>(*static_cast<void**>(values)) = *static_cast<Node*>(descriptor);
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t variant_pack) {
  const Node& arguments = *static_cast<Node*>(variant_pack);
  const Node& attention = static_cast<Node*>(plan)
                              ->Child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
                              .Child(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)
                              .Child(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const auto operand = [&](cudnnBackendAttributeName_t name) {
    const Node& tensor = attention.Child(name);
    const Ints& ids = arguments.numbers.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const auto at =
        std::ranges::find(ids, tensor.numbers.at(CUDNN_ATTR_TENSOR_UNIQUE_ID)[0]) - ids.begin();
    return Heads(tensor, arguments.pointers.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(at));
  };
  UseWorkspace(handle->stream, arguments.pointers.at(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)[0],
               kWorkspaceBytes);
  Queue(handle->stream, [q = operand(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC),
                         k = operand(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC),
                         v = operand(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC),
                         out = operand(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC),
                         scale = operand(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC).elements[0]] {
    Attend(q, k, v, out, scale);
  });
  return CUDNN_STATUS_SUCCESS;
}
