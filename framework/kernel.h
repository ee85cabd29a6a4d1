#pragma once

#include <functional>
#include <span>

#include "framework/op_context.h"
#include "framework/registry.h"

namespace oarlock {

// A kernel's view of one run. Its outputs are allocated, and it must write all of them.
class KernelContext : public OpContext {
 public:
  using OutputAllocator = std::function<Tensor(ValueId, const Shape&)>;

  // An audit passes its own allocator for AllocateOutput.
  KernelContext(const OpCall& call, ValueTable& table, std::span<Variable> values,
                std::byte* scratch, uint64_t random_key, const OutputAllocator* audit = nullptr)
      : OpContext(call, table),
        values_(values),
        scratch_(scratch),
        random_key_(random_key),
        audit_(audit) {}

  const Variable& InputVariable(std::string_view slot, size_t index = 0) const;
  const Tensor& InputTensor(std::string_view slot, size_t index = 0) const;
  // Of SelectedRows, checked: one for each row of its value, and all within its height.
  const Ints& InputRows(std::string_view slot, size_t index = 0) const;
  Variable& OutputVariable(std::string_view slot, size_t index = 0) const;
  Tensor& OutputTensor(std::string_view slot, size_t index = 0) const;

  // The data, or null for an optional slot that is absent.
  template <class T>
  const T* In(std::string_view slot) const {
    return Has(slot) ? InputTensor(slot).data<T>() : nullptr;
  }
  template <class T>
  T* Out(std::string_view slot) const {
    return HasOutput(slot) ? OutputTensor(slot).mutable_data<T>() : nullptr;
  }

  // For an output whose shape InferShape left unknown.
  Tensor& AllocateOutput(std::string_view slot, Shape shape, size_t index = 0) const;

  template <class T>
  T* Scratch() const {
    return reinterpret_cast<T*>(scratch_);
  }

  // Differs between ops and between runs. See RandomBits.
  uint64_t random_key() const { return random_key_; }

  // Whether this is a trial on copies, by FLAGS_check_kernels.
  bool is_audit() const { return audit_ != nullptr; }

 private:
  std::span<Variable> values_;
  std::byte* scratch_;
  uint64_t random_key_;
  const OutputAllocator* audit_;
};

// A prepared kernel. Threads share it, so it must not change what it captured.
using Kernel = std::function<void(const KernelContext&)>;

// Slots of an input and an output.
using InPlacePairs = std::vector<std::pair<std::string, std::string>>;

// A kernel's view of one set of shapes. Input(slot).layout tells how an input lies in memory now.
// Unless the kernel says otherwise here, it gets plain inputs and writes plain outputs.
class PrepareContext : public OpContext {
 public:
  PrepareContext(const OpCall& call, ValueTable& table, bool place_was_asked_for,
                 Device* device = nullptr, const OpDesc* source = nullptr)
      : OpContext(call, table),
        place_was_asked_for_(place_was_asked_for),
        device_(device),
        source_(source) {}

  // The program's op that this is a part of. Null while the Plan only asks whether it declines.
  const OpDesc* source() const { return source_; }

  // Where the kernel's inputs, outputs and scratch will be.
  Device* device() const { return device_; }

  // False where the Executor only tries this place in search of the fastest host kernel. A kernel
  // that is slower than the CPU's should then decline.
  bool place_was_asked_for() const { return place_was_asked_for_; }

  // What the Plan knows of the step beyond its call.
  struct Surroundings {
    std::span<const OpCall> fused;  // The calls that a pass has merged into it, in order.
    Layout wanted_layout;           // That of the first output which would spare its reader a copy.
    uint64_t shares_digest = 0;     // See GraphOp.
  };
  Surroundings surroundings;

  // The Plan converts the input first, if it must.
  void RequireLayout(std::string_view slot, Layout layout);
  // Takes the input as it lies.
  const Layout& KeepLayout(std::string_view slot);
  // Likewise, each tensor of a list.
  void KeepLayouts(std::string_view slot);
  void SetOutputLayout(std::string_view slot, Layout layout);
  // The first output is this input's memory. Returns the kernel, which has nothing to do.
  Kernel ViewOf(std::string_view slot);

  // Beyond what the op allows: this kernel is right when the first tensors of these share memory.
  void AllowInPlace(std::string_view input, std::string_view output);

  void RequireScratch(size_t bytes);
  // Refines the kernel's name in reports, say with the implementation that a library chose.
  void SetDetail(std::string detail) { choices_.detail = std::move(detail); }

  // The kernel only queues work on its device, and that work depends on nothing but the addresses
  // of its tensors and scratch. The Plan may then replay a recording in its place.
  void AllowReplay() { choices_.replayable = true; }

  struct Choices {
    std::map<size_t, std::optional<Layout>> input_layouts;  // Nothing where any will do.
    std::map<size_t, Layout> output_layouts;
    InPlacePairs in_place;
    int viewed_input = -1;
    size_t scratch_bytes = 0;
    std::string detail;
    bool replayable = false;
  };
  Choices& choices() { return choices_; }

 private:
  bool place_was_asked_for_;
  Device* device_;
  const OpDesc* source_;
  Choices choices_;
};

// Returns an empty Kernel to decline, and the next candidate is tried.
using Prepare = std::function<Kernel(PrepareContext&)>;

struct KernelDef {
  std::string place;
  DataTypes dtypes;
  std::string name;
  Prepare prepare;
  bool is_view = false;
  bool is_shortcut = false;
  bool is_tuned = false;
};

// The kernels of one op, place and dtype are tried in the order of their registration.
void RegisterKernel(std::string_view op_type, std::string_view place, DataTypes dtypes,
                    std::string_view name, Prepare prepare);
// A kernel with nothing to prepare.
void RegisterKernel(std::string_view op_type, std::string_view place, DataTypes dtypes,
                    std::string_view name, void (*run)(const KernelContext&));

// A CPU kernel for an op that also decomposes. A device takes the decomposition, and so keeps the
// op's data.
void RegisterShortcut(std::string_view op_type, DataTypes dtypes, std::string_view name,
                      Prepare prepare);

// A host kernel that the Executor tries before all others, and that is passed over wherever a place
// was asked for. It takes only the cases in which it is the faster.
void RegisterTuned(std::string_view op_type, std::string_view place, DataTypes dtypes,
                   std::string_view name, Prepare prepare);

// A kernel that always returns ViewOf, and so serves the memory of any device.
void RegisterView(std::string_view op_type, Prepare prepare);

std::vector<KernelDef> KernelsOf(std::string_view op_type);

// The places other than the host's for which there are kernels, whether or not they have a device.
Strings DevicePlaces();

// Forgets the kernels that `declare` added if it throws, or if one is of an op that does not exist.
void UndoKernelsOnFailure(FunctionRef<void()> declare);

// The dtype of the first input that is present, or else of the first output.
DataType KernelTypeOf(const OpCall& call, const ValueTable& table);

}  // namespace oarlock
