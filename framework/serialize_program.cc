#include <google/protobuf/stubs/common.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <utility>

#include "framework/program.pb.h"
#include "framework/serialization.h"

namespace oarlock {
namespace {

constexpr int kFormatVersion = 1;
constexpr int kMaxLoDLevels = 32;
// Rank tables, lists of places, readers, raw data and tuples. No file holds their values.
constexpr int kOpaqueKinds[] = {12, 14, 15, 17, 18};

enum WireType : uint8_t {
  kInt = 0,
  kFloat = 1,
  kString = 2,
  kInts = 3,
  kFloats32 = 4,
  kStrings = 5,
  kBoolean = 6,
  kBooleans = 7,
  kBlock = 8,
  kLong = 9,
  kLongs = 11,
  kFloats64 = 12,
  kFloat64 = 15,
  kScalar = 16,
  kScalars = 17,
};

enum ScalarType : uint8_t { kScalarBool = 1, kScalarInt = 2, kScalarFloat = 3 };

bool FitsInt(int64_t value) { return std::in_range<int32_t>(value); }
bool FitsFloat(double value) { return !std::isfinite(value) || static_cast<float>(value) == value; }

struct AttributeWriter {
  proto::Attr& out;

  WireType operator()(bool value) const {
    out.set_b(value);
    return kBoolean;
  }
  WireType operator()(int64_t value) const {
    FitsInt(value) ? out.set_i(static_cast<int32_t>(value)) : out.set_l(value);
    return out.has_i() ? kInt : kLong;
  }
  WireType operator()(double value) const {
    out.set_f(static_cast<float>(value));
    if (!FitsFloat(value)) out.set_float64(value);
    return kFloat;
  }
  WireType operator()(const std::string& value) const {
    out.set_s(value);
    return kString;
  }
  WireType operator()(const Ints& values) const {
    const bool narrow = std::all_of(values.begin(), values.end(), FitsInt);
    for (const int64_t value : values)
      narrow ? out.add_ints(static_cast<int32_t>(value)) : out.add_longs(value);
    return narrow ? kInts : kLongs;
  }
  WireType operator()(const Floats& values) const {
    const bool narrow = std::all_of(values.begin(), values.end(), FitsFloat);
    for (const double value : values) {
      out.add_floats(static_cast<float>(value));
      if (!narrow) out.add_float64s(value);
    }
    return kFloats32;
  }
  WireType operator()(const Strings& values) const {
    for (const std::string& value : values) out.add_strings(value);
    return kStrings;
  }
  WireType operator()(BlockIndex block) const {
    out.set_block_idx(static_cast<int32_t>(block.index));
    return kBlock;
  }
};

template <class List, class Field>
List ListOf(const Field& field) {
  return List(field.begin(), field.end());
}

std::string Name(const std::string& text) {
  OARLOCK_CHECK(google::protobuf::internal::IsStructurallyValidUTF8(text),
                "expected names in UTF-8, but got '", text, "'");
  return text;
}

NamesBySlot ReadSlots(const google::protobuf::RepeatedPtrField<proto::Slot>& in) {
  NamesBySlot slots;
  for (const auto& slot : in) {
    Strings& names = slots[Name(slot.parameter())] = {};
    for (const std::string& name : slot.arguments()) names.push_back(Name(name));
  }
  return slots;
}

Attribute ReadScalar(const proto::Scalar& in) {
  OARLOCK_CHECK(kScalarBool <= in.type() && in.type() <= kScalarFloat,
                "expected a real number as an attribute, but got the scalar type ", in.type());
  if (in.type() == kScalarFloat) return in.r();
  return in.type() == kScalarInt ? int64_t{in.i()} : int64_t{in.b() ? 1 : 0};
}

Attribute ReadScalars(const proto::Attr& in) {
  Ints ints;
  Floats floats;
  for (const proto::Scalar& scalar : in.scalars()) {
    const Attribute number = ReadScalar(scalar);
    const auto* whole = std::get_if<int64_t>(&number.variant());
    if (whole != nullptr) ints.push_back(*whole);
    floats.push_back(whole != nullptr ? static_cast<double>(*whole) : scalar.r());
  }
  return ints.size() == floats.size() ? Attribute(ints) : Attribute(floats);
}

Attribute ReadAttribute(const proto::Attr& in, const std::string& op_type) {
  switch (in.type()) {
    case kInt:
      return in.i();
    case kLong:
      return int64_t{in.l()};
    case kFloat:
      return in.has_float64() ? in.float64() : double{in.f()};
    case kFloat64:
      return in.float64();
    case kBoolean:
      return in.b();
    case kString:
      return in.s();
    case kInts:
      return ListOf<Ints>(in.ints());
    case kLongs:
      return ListOf<Ints>(in.longs());
    case kBooleans:
      return ListOf<Ints>(in.bools());
    case kFloats32:
      return in.float64s().empty() ? ListOf<Floats>(in.floats()) : ListOf<Floats>(in.float64s());
    case kFloats64:
      return ListOf<Floats>(in.float64s());
    case kStrings:
      return ListOf<Strings>(in.strings());
    case kBlock:
      return BlockIndex{in.block_idx()};
    case kScalar:
      return ReadScalar(in.scalar());
    case kScalars:
      return ReadScalars(in);
    default:
      Fail(ErrorKind::kValue, {"attribute ", in.name(), " of op '", op_type, "' has the type code ",
                               in.type(), ", which cannot be read"});
  }
}

void WriteSlots(const NamesBySlot& slots, google::protobuf::RepeatedPtrField<proto::Slot>& out) {
  for (const auto& [slot, names] : slots) {
    proto::Slot& entry = *out.Add();
    entry.set_parameter(slot);
    for (const std::string& name : names) entry.add_arguments(name);
  }
}

void WriteOp(const OpDesc& op, proto::Op& out) {
  out.set_type(op.type);
  WriteSlots(op.inputs, *out.mutable_inputs());
  WriteSlots(op.outputs, *out.mutable_outputs());
  for (const auto& [name, value] : op.attrs) {
    proto::Attr& attr = *out.add_attrs();
    attr.set_name(name);
    attr.set_type(std::visit(AttributeWriter{attr}, value.variant()));
  }
}

OpDesc ReadOp(const proto::Op& in) {
  OpDesc op{Name(in.type()), ReadSlots(in.inputs()), ReadSlots(in.outputs())};
  for (const auto& attr : in.attrs())
    op.attrs.insert_or_assign(Name(attr.name()), ReadAttribute(attr, op.type));
  return op;
}

void WriteVar(const VarDesc& var, proto::Var& out) {
  out.set_name(var.name);
  out.set_persistable(var.persistable);
  out.set_need_check_feed(var.need_check_feed);
  out.set_is_parameter(var.is_parameter);
  out.set_stop_gradient(var.stop_gradient);
  if (!var.has_shape) out.set_shape_unknown(true);
  const TensorMeta& meta = var.meta;
  proto::VarType& type = *out.mutable_type();
  type.set_type(static_cast<int32_t>(meta.kind));
  proto::Tensor* tensor = nullptr;
  if (meta.sparse()) {
    tensor = type.mutable_selected_rows();
  } else if (meta.kind == VarKind::kTensor || meta.kind == VarKind::kTensorArray) {
    auto* dense =
        meta.kind == VarKind::kTensor ? type.mutable_lod_tensor() : type.mutable_tensor_array();
    dense->set_lod_level(static_cast<int32_t>(meta.lod.sequences.size()));
    tensor = dense->mutable_tensor();
  } else {
    return;
  }
  tensor->set_data_type(static_cast<int32_t>(meta.dtype));
  for (const int64_t size : meta.dense_shape()) tensor->add_dims(size);
}

VarDesc ReadVar(const proto::Var& in) {
  VarDesc var{.name = Name(in.name()),
              .persistable = in.persistable(),
              .stop_gradient = in.stop_gradient(),
              .is_parameter = in.is_parameter(),
              .need_check_feed = in.need_check_feed()};
  TensorMeta& meta = var.meta;
  const proto::VarType& type = in.type();
  if (std::ranges::count(kOpaqueKinds, type.type()) > 0) return {.name = var.name};
  meta.kind = VarKindFromCode(type.type());
  const auto& dense = meta.kind == VarKind::kTensorArray ? type.tensor_array() : type.lod_tensor();
  const proto::Tensor& tensor = meta.sparse() ? type.selected_rows() : dense.tensor();
  if (!tensor.has_data_type()) return var;
  var.has_shape = !in.shape_unknown();
  meta.dtype = DataTypeFromCode(tensor.data_type());
  meta.shape = ListOf<Shape>(tensor.dims());
  const auto valid = [](int64_t size) { return size >= kUnknown; };
  OARLOCK_CHECK(meta.rank() <= kMaxRank &&
                    std::all_of(meta.shape.begin(), meta.shape.end(), valid) &&
                    0 <= dense.lod_level() && dense.lod_level() <= kMaxLoDLevels,
                "variable '", var.name, "' has the impossible shape ", meta.shape, " or LoD level ",
                dense.lod_level());
  meta.lod.sequences.assign(dense.lod_level(), kUnknown);
  if (meta.sparse() && meta.rank() > 0) meta.height = std::exchange(meta.shape[0], kUnknown);
  return var;
}

}  // namespace

std::string SerializeProgram(const Program& program) {
  // Protobuf has no end mark. These fields go first, so that a reader misses whatever was cut off.
  proto::Program head;
  head.mutable_version()->set_version(0);
  head.set_oarlock_format(kFormatVersion);
  head.set_random_seed(program.random_seed);
  head.set_block_count(std::ssize(program));
  proto::Program out;
  for (int64_t index = 0; index < std::ssize(program); ++index) {
    const Block& block = program.block(index);
    proto::Block& entry = *out.add_blocks();
    entry.set_idx(block.index());
    entry.set_parent_idx(block.parent());
    for (const auto& var : block.vars()) WriteVar(*var, *entry.add_vars());
    for (const auto& op : block.ops()) WriteOp(*op, *entry.add_ops());
  }
  OARLOCK_CHECK(out.ByteSizeLong() < INT_MAX, "a program may take 2 GiB, but this takes ",
                out.ByteSizeLong(), " bytes");
  return head.SerializeAsString() + out.SerializeAsString();
}

std::shared_ptr<Program> ParseProgram(std::string_view bytes) {
  proto::Program in;
  // The partial parse keeps protobuf from logging what the exception says.
  OARLOCK_CHECK(bytes.size() < INT_MAX &&
                    in.ParsePartialFromArray(bytes.data(), static_cast<int>(bytes.size())) &&
                    in.IsInitialized() &&
                    in.blocks_size() >= std::max<int64_t>(in.block_count(), 1),
                "expected a serialized program, but these ", bytes.size(),
                " bytes are not one, or are cut short");
  OARLOCK_CHECK(in.oarlock_format() <= kFormatVersion, "the program has format ",
                in.oarlock_format(), ", but this version of oarlock reads formats up to ",
                kFormatVersion);
  auto program = std::make_shared<Program>();
  program->random_seed = in.random_seed();
  for (int index = 0; index < in.blocks_size(); ++index) {
    const proto::Block& entry = in.blocks(index);
    OARLOCK_CHECK(entry.idx() == index, "expected block ", index, ", but got block ", entry.idx());
    Block& block = index == 0 ? program->block(0) : program->AppendBlock(entry.parent_idx());
    for (const auto& var : entry.vars()) *block.Var(var.name()) = ReadVar(var);
    for (const auto& op : entry.ops()) block.InsertOp(block.ops().size(), ReadOp(op));
  }
  return program;
}

}  // namespace oarlock
