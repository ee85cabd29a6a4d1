#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/attribute.h"

namespace oarlock {

class Builder;
class ControlContext;
class Program;
class ShapeContext;
struct OpDesc;

enum SlotFlags : uint8_t {
  kOptional = 1,
  kList = 2,
  kIntermediate = 4,  // An output kept for the gradient. A caller need not name it.
  kNoGrad = 8,
  kSparse = 16,   // Takes SelectedRows as well as tensors.
  kAnyKind = 32,  // Takes any variable.
};

struct SlotDef {
  std::string name;
  DataTypes dtypes = kAnyType;
  unsigned flags = 0;

  bool Is(unsigned any_of) const { return (flags & any_of) != 0; }
};

struct AttrDef {
  std::string name;
  AttrType type;
  std::optional<Attribute> default_value;
};

using ShapeRule = std::function<void(ShapeContext&)>;
using BuildRule = std::function<void(Builder&)>;
using ControlRule = void (*)(ControlContext&);
using BlockGradientRule = void (*)(Program&, OpDesc& forward, OpDesc& gradient);

// What an op means. OpDeclaration fills it in, and documents the fields.
struct OpDef {
  std::string type;
  std::string doc;
  std::vector<SlotDef> inputs;
  std::vector<SlotDef> outputs;
  std::vector<AttrDef> attrs;
  ShapeRule infer_shape;

  BuildRule decompose;
  Strings primitives;
  ControlRule control = nullptr;

  BuildRule gradient;
  BuildRule second_gradient;
  Strings gradient_reads;
  ShapeRule gradient_infer_shape;
  BlockGradientRule block_gradient = nullptr;
  bool not_differentiable = false;
  const OpDef* forward = nullptr;  // Of a derived `_grad` op.

  std::vector<std::pair<std::string, std::string>> in_place;
  bool moves_data = false;
  bool data_dependent_shape = false;
  bool random = false;
  bool has_effects = false;
  bool is_alias = false;
  bool on_shares = false;

  // The slot's position, or -1.
  int FindInput(std::string_view name) const;
  int FindOutput(std::string_view name) const;
  // The slot's position. Throws, with the nearest name, if there is none.
  size_t InputIndex(std::string_view name) const;
  size_t OutputIndex(std::string_view name) const;
  const AttrDef* FindAttr(std::string_view name) const;
};

inline constexpr std::string_view kGradSuffix = "@GRAD";
// Stands in a list slot for a variable that is absent, such as an unwanted gradient.
inline constexpr std::string_view kEmptyName = "@EMPTY@";

std::string GradName(std::string_view name);

class OpDeclaration {
 public:
  explicit OpDeclaration(OpDef& def) : def_(&def) {}

  OpDeclaration& Doc(std::string_view text);
  // The dtype of the first input that is present picks the kernel.
  OpDeclaration& Input(std::string_view name, DataTypes dtypes = kAnyType, unsigned flags = 0);
  OpDeclaration& Output(std::string_view name, unsigned flags = 0);
  OpDeclaration& Attr(std::string_view name, const Attribute& default_value);
  OpDeclaration& RequiredAttr(std::string_view name, AttrType type);

  // Checks the inputs and describes the outputs, both while building (sizes may be kUnknown) and
  // before running. Kernels rely on its checks.
  OpDeclaration& InferShape(ShapeRule rule);

  // Computes the op from other ops wherever it has no kernel. Its gradient then needs no code.
  // `primitives` are those that do the main work: the op is listed as running where they all do.
  OpDeclaration& Decompose(std::initializer_list<std::string_view> primitives, BuildRule rule);

  // Computes `<type>_grad` from other ops wherever that has no kernel.
  OpDeclaration& Gradient(BuildRule rule);
  // `<type>_grad` takes only these forward slots, not all. With no rule or decomposition to derive
  // it from, it needs kernels of its own.
  OpDeclaration& GradientReads(std::initializer_list<std::string_view> slots);
  // The gradient rule of `<type>_grad`, for an op that has a gradient kernel and no rule.
  OpDeclaration& SecondGradient(BuildRule rule);
  // For gradients that are not simply like the inputs.
  OpDeclaration& GradientInferShape(ShapeRule rule);
  // Gradients stop here by design. Without this, meeting an op that has no gradient is an error.
  OpDeclaration& NotDifferentiable();

  // Every kernel gives the right result when these two share memory.
  OpDeclaration& InPlace(std::string_view input, std::string_view output);
  // Does no arithmetic, so 16-bit floats are not widened for it.
  OpDeclaration& MovesData();
  // InferShape may leave sizes unknown at run time. The kernel then calls AllocateOutput.
  OpDeclaration& DataDependentShape();
  OpDeclaration& Random();
  // It runs once each time that the program has it, in that order, even if nothing reads its
  // outputs.
  OpDeclaration& Effects();
  // The output is the input under another name, even if that holds nothing yet.
  OpDeclaration& Alias();
  // Three parties run it together, each on its own int64 shares, which carry gradients. A kernel
  // may talk to the others, so it is neither run ahead of time nor audited.
  OpDeclaration& OnShares();

  // Runs on whole variables between segments of a Plan, and may run blocks.
  OpDeclaration& Control(ControlRule rule);
  // Completes the gradient op of an op that owns a block.
  OpDeclaration& BlockGradient(BlockGradientRule rule);

 private:
  OpDef* def_;
};

}  // namespace oarlock
