#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <string>
#include <vector>

#include "kernels/gpu/meta.h"
#include "kernels/gpu/runtime/gpu.h"

// What the GPU's kernels are written against: the plug-in table's calls, in C++.
namespace oarlock::gpu {

void SetHost(const OarlockHost* host);

// A slot must be one that the op declares.
class Context {
 public:
  Context(OarlockCall* call, Gpu& gpu) : call_(call), gpu_(gpu) {}

  Gpu& gpu() const { return gpu_; }
  int64_t Count(const char* slot) const;
  bool Has(const char* slot) const { return Count(slot) > 0; }
  bool HasOutput(const char* slot) const;
  Meta Input(const char* slot, int64_t index = 0) const;
  Meta Output(const char* slot) const;

 protected:
  OarlockCall* call_;
  Gpu& gpu_;
};

// A part of a kernel's scratch memory, aligned as cuBLAS and cuDNN want theirs.
struct Scratch {
  size_t offset = 0;
  size_t bytes = 0;
};

class Run : public Context {
 public:
  using Context::Context;

  cudaStream_t stream() const { return gpu_.stream(); }
  Array In(const char* slot, int64_t index = 0) const;
  Array Out(const char* slot) const;
  template <class T>
  const T* In(const char* slot) const {
    return static_cast<const T*>(In(slot).data);
  }
  template <class T>
  T* Out(const char* slot) const {
    return static_cast<T*>(Out(slot).data);
  }
  template <class T = void>
  T* At(Scratch scratch) const {
    return static_cast<T*>(Address(scratch));
  }
  void Zero(void* address, size_t bytes) const;
  // Does nothing if they are the same memory.
  void Copy(void* to, const void* from, size_t bytes) const;

  // The rest is only for kernels that have called ForbidReplay.
  uint64_t random_key() const;
  Array AllocateOutput(const char* slot, const Ints& shape) const;
  Ints Rows(const char* slot, int64_t index = 0) const;
  void SetRows(const char* slot, const Ints& rows) const;
  // Of the innermost sequences, checked against the input's rows.
  Ints SequenceOffsets(const char* slot) const;
  Ints Offsets(const char* slot, int64_t index, int64_t level) const;
  void SetOffsets(const char* slot, const std::vector<Ints>& levels) const;
  // The result may be dropped as soon as the kernels that read it are queued.
  std::shared_ptr<const int64_t> Upload(const Ints& values) const;
  // Waits for the stream.
  Ints Download(const int64_t* values, int64_t count) const;

 private:
  void* Address(Scratch scratch) const;
};

// Queues the work. An empty one declines.
using Kernel = std::function<void(const Run&)>;

struct KernelDef;

// Inputs and outputs are row-major, unless the kernel says otherwise here.
class Prepare : public Context {
 public:
  Prepare(OarlockCall* call, Gpu& gpu, const std::string& op_type)
      : Context(call, gpu), op_type_(op_type) {}

  const std::string& op_type() const { return op_type_; }
  bool is_gradient() const { return op_type_.ends_with("_grad"); }
  // In the order of the op's declaration; null past the last.
  const char* InputSlot(int64_t index) const;
  const char* AttrName(int64_t index) const;

  int64_t Int(const char* name) const;
  bool Bool(const char* name) const { return Int(name) != 0; }
  double Float(const char* name) const;
  std::string String(const char* name) const;
  Ints IntList(const char* name) const;
  std::vector<double> FloatList(const char* name) const;
  bool AllowsTf32() const;

  // Takes the input as it lies.
  Meta KeepOrder(const char* slot);
  void RequireOrder(const char* slot, const Ints& order);
  void SetOutputOrder(const char* slot, const Ints& order);
  // Channels last if the input has them so, else plain. The input is required in that order.
  Ints ImageOrder(const char* slot);

  template <class T = std::byte>
  Scratch Reserve(int64_t count) {
    return ReserveBytes(count * sizeof(T));
  }
  FaultSite Faults() const;
  void SetDetail(const std::string& detail);
  // For a kernel whose work depends on more than the addresses of its tensors.
  void ForbidReplay() { is_replayable_ = false; }

  // Prepares the kernel, and tells the Plan what it has asked for.
  Kernel Finish(const KernelDef& def);

 private:
  Scratch ReserveBytes(size_t bytes);
  bool HasNothingToWrite() const;

  const std::string& op_type_;
  size_t scratch_bytes_ = 0;
  bool is_replayable_ = true;
};

// Unless it has `abilities`, it is not prepared for outputs that are all empty.
struct KernelDef {
  std::string op_type;
  Dtypes dtypes;
  Kernel (*prepare)(Prepare&);
  uint64_t abilities = 0;
  const char* name = "cuda";
  bool is_library = false;
};

std::vector<KernelDef>& KernelDefs();

inline void Register(const std::string& op_type, Dtypes dtypes, Kernel (*prepare)(Prepare&),
                     uint64_t abilities = 0) {
  KernelDefs().push_back({op_type, dtypes, prepare, abilities});
}

// It is tried before ours, which take whatever it declines.
inline void RegisterLibrary(const char* library, const std::string& op_type, Dtypes dtypes,
                            Kernel (*prepare)(Prepare&)) {
  KernelDefs().push_back({op_type, dtypes, prepare, 0, library, true});
}

// Opens a block of Register calls; one to a file.
#define OARLOCK_GPU_KERNELS()                                                    \
  static void RegisterKernels();                                                 \
  [[maybe_unused]] static const bool are_registered = (RegisterKernels(), true); \
  static void RegisterKernels()

}  // namespace oarlock::gpu
