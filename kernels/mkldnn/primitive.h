#pragma once

#include <dnnl.hpp>
#include <memory>

#include "framework/kernel.h"
#include "operators/window.h"

// What every oneDNN kernel needs.
namespace oarlock::mkldnn {

using Desc = dnnl::memory::desc;

bool HasInstructions(dnnl::cpu_isa set);

const dnnl::engine& Engine();
// Has the primitive take its scratch memory from the Plan, so that threads can share it.
const dnnl::primitive_attr& UserScratch();

Desc Dense(const Shape& shape, const Layout& layout = {}, DataType dtype = DataType::kFloat32);
// Leaves the format to the primitive.
Desc AnyFormat(const Shape& shape, DataType dtype);

// The elements of a slot's tensor, or null if it is absent.
const void* BytesIn(const KernelContext& run, std::string_view slot);

// Gives those of the slots that the op has this layout.
void UseLayout(PrepareContext& ctx, const Layout& layout,
               std::initializer_list<std::string_view> slots);
// Channels last if X has them so; else plain.
Layout ImageLayout(const PrepareContext& ctx);

// oneDNN accepts vast steps, and finds only when it generates code that their offsets do not fit.
bool CanEncode(const Window& window);

// Whether oneDNN has nothing but its reference loop, which takes tens of times as long as the CPU's
// kernel, and either X is large or the Executor may take another kernel.
bool IsNeedlesslySlow(const PrepareContext& ctx, const dnnl::primitive_desc_base& description);

// A part of a step's scratch memory.
class ScratchBuffer {
 public:
  ScratchBuffer(PrepareContext& ctx, size_t bytes);
  float* In(const KernelContext& run) const {
    return reinterpret_cast<float*>(run.Scratch<std::byte>() + offset_);
  }

 private:
  size_t offset_;
};

// An output that the primitive writes even if the Plan has no use for it.
class Result {
 public:
  Result(PrepareContext& ctx, std::string_view slot, const Shape& shape);
  float* In(const KernelContext& run) const {
    return run.HasOutput(slot_) ? run.Out<float>(slot_) : spare_.In(run);
  }

 private:
  std::string slot_;
  ScratchBuffer spare_;
};

// The data of each DNNL_ARG_*. Null is passed over.
using Arguments = std::vector<std::pair<int, const void*>>;

class Primitive {
 public:
  // The first of a kernel's primitives names it in reports.
  Primitive(PrepareContext& ctx, const dnnl::primitive_desc_base& description);

  // `memories` are those that the description does not tell the shape of, such as scales.
  void Run(const KernelContext& run, const Arguments& arguments,
           std::unordered_map<int, dnnl::memory> memories = {}) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
  ScratchBuffer scratch_;
};

// The kernel of a primitive that reads X and writes Out.
Kernel FromXToOut(PrepareContext& ctx, const dnnl::primitive_desc_base& description);

// Copies from one format to another.
class Reorder {
 public:
  Reorder(PrepareContext& ctx, const Desc& from, const Desc& to);
  void Run(const KernelContext& run, const void* from, void* to) const;

 private:
  Primitive primitive_;
};

// An input in a primitive's format. Its storage keeps that until it is next written.
class PackedFilter {
 public:
  PackedFilter(PrepareContext& ctx, std::string_view slot, Desc stored, Desc format);
  std::shared_ptr<const Storage> In(const KernelContext& run) const;

 private:
  std::string slot_;
  Reorder reorder_;
  size_t bytes_;
  std::string key_;
};

// Declines empty tensors, and whatever oneDNN turns down. Where this place was asked for, extreme
// inputs go to the CPU.
Kernel PrepareOrDecline(PrepareContext& ctx, const Prepare& prepare);

// Registers a float32 kernel that does so.
void RegisterOneDnn(std::string_view op_type, Prepare prepare);
// That, and a tuned kernel of bfloat16 for a CPU that has instructions for it.
void RegisterWithBrainFloats(std::string_view op_type, const Prepare& prepare);

}  // namespace oarlock::mkldnn
