#include "framework/audit.h"

#include <algorithm>

#include "framework/storage.h"

namespace oarlock {
namespace {

// As floats, the first is NaN and the second huge. No byte of a result can match both.
constexpr char kFirstPoison = '\xff';
constexpr char kSecondPoison = '\x5a';

std::string BytesOf(const Tensor& tensor) {
  std::string bytes(tensor.bytes(), '\0');
  CopyMemory(nullptr, bytes.data(), tensor.device(), tensor.address(), bytes.size());
  return bytes;
}

// A tensor between two margins. All is poison, but for the contents that it is given.
class Fenced {
 public:
  Fenced(DataType dtype, const Shape& shape, Device* device, char poison,
         const std::string& contents = {})
      : bytes_(ByteSize(dtype, shape)),
        margin_(AlignUp(std::clamp<size_t>(bytes_, 1024, 65536))),
        poison_(poison) {
    const std::string image =
        std::string(bytes_ + 2 * margin_, poison).replace(margin_, contents.size(), contents);
    whole_ = Tensor(DataType::kUInt8, {std::ssize(image)}, device);
    CopyMemory(device, whole_.address(), nullptr, image.data(), image.size());
    tensor = Tensor(dtype, shape, whole_.storage(), margin_);
  }

  // The contents, after checking the margins.
  std::string Read(const Step& step, const std::string& what) const {
    const std::string image = BytesOf(whole_);
    const size_t first = image.find_first_not_of(poison_);
    const size_t last = image.find_last_not_of(poison_);
    const bool is_written = first != std::string::npos;
    OARLOCK_CHECK_AS(kKernelFault, !is_written || first >= margin_, "the kernel ", step.kernel_name,
                     " writes ", margin_ - first, " bytes before the start of ", what);
    OARLOCK_CHECK_AS(kKernelFault, !is_written || last < margin_ + bytes_, "the kernel ",
                     step.kernel_name, " writes ", last + 1 - margin_ - bytes_,
                     " bytes past the end of ", what);
    return image.substr(margin_, bytes_);
  }

  Tensor tensor;

 private:
  size_t bytes_;
  size_t margin_;
  char poison_;
  Tensor whole_;
};

struct Differences {
  Differences(const std::string& a, const std::string& b, size_t element)
      : total(a.size() / element) {
    for (size_t at = 0; at < a.size(); at += element) {
      if (a.compare(at, element, b, std::min(at, b.size()), element) != 0 && count++ == 0)
        first = at / element;
    }
  }

  size_t total;
  size_t count = 0;
  size_t first = 0;
};

std::string ToString(const Differences& found) {
  return Join(
      {found.count, " of ", found.total, " elements, the first at flat index ", found.first});
}

class Audit {
 public:
  Audit(const Step& step, ValueTable& table, std::span<const Variable> values, uint64_t random_key)
      : step_(step), table_(table), values_(values), random_key_(random_key) {
    const OpDef& def = *step.call.def;
    Name(def.inputs, step.call.inputs, "input ");
    Name(def.outputs, step.call.outputs, "output ");
    ForEachValue(step.call.inputs, [&](ValueId id) { inputs_[id] = BytesOf(values[id].tensor()); });
  }

  void Run() {
    const Contents first = Trial(kFirstPoison);
    for (const auto& [id, bytes] : Trial(kSecondPoison)) CompareRuns(id, first.at(id), bytes);
    const OpDef& def = *step_.call.def;
    for (const auto& [input_slot, output_slot] : step_.in_place) {
      const auto& inputs = step_.call.inputs[def.InputIndex(input_slot)];
      const auto& outputs = step_.call.outputs[def.OutputIndex(output_slot)];
      if (inputs.empty() || outputs.empty() || !MayShare(inputs[0], outputs[0])) continue;
      for (const auto& [id, bytes] : Trial(kFirstPoison, inputs[0], outputs[0])) {
        OARLOCK_CHECK_AS(kKernelFault, bytes == first.at(id), "the kernel ", step_.kernel_name,
                         " gives another ", names_[id], " when ", output_slot,
                         " shares the memory of ", input_slot, ", as the op allows: it differs in ",
                         Compare(id, first.at(id), bytes));
      }
    }
  }

 private:
  using Contents = std::map<ValueId, std::string>;

  void Name(const std::vector<SlotDef>& slots, const Slots<ValueId>& ids, const char* side) {
    for (size_t slot = 0; slot < slots.size(); ++slot) {
      for (const ValueId id : ids[slot]) {
        if (id != kNoValue) names_[id] = Join({side, slots[slot].name, " (", table_.Meta(id), ")"});
      }
    }
  }

  Differences Compare(ValueId id, const std::string& a, const std::string& b) const {
    return {a, b, SizeOf(table_.Meta(id).dtype)};
  }

  bool MayShare(ValueId input, ValueId output) const {
    int readers = 0;
    ForEachValue(step_.call.inputs, [&](ValueId id) { readers += id == input ? 1 : 0; });
    return readers == 1 && OccupyAlike(table_.Meta(input), table_.Meta(output));
  }

  void CompareRuns(ValueId id, const std::string& first, const std::string& second) {
    if (first == second) return;
    const Differences found = Compare(id, first, second);
    const size_t size = SizeOf(table_.Meta(id).dtype);
    const bool is_unwritten =
        found.count > 0 && first.size() == second.size() &&
        first.substr(found.first * size, size) == std::string(size, kFirstPoison) &&
        second.substr(found.first * size, size) == std::string(size, kSecondPoison);
    OARLOCK_CHECK_AS(kKernelFault, !is_unwritten, "the kernel ", step_.kernel_name, " leaves ",
                     names_[id], " unwritten in ", found, ", or only adds to what was there");
    Fail(ErrorKind::kKernelFault,
         {"the kernel ", step_.kernel_name, " gives another ", names_[id], " on a second run, in ",
          found, ". It is not deterministic, or it reads memory that is not its input"});
  }

  // Runs the kernel, and returns its outputs. With `overwritten`, the output `in_place` is that
  // input.
  Contents Trial(char poison, ValueId overwritten = kNoValue, ValueId in_place = kNoValue) {
    std::vector<Variable> values(values_.size());
    std::map<ValueId, Fenced> fences;
    const auto fence = [&](ValueId id, const Shape& shape, const std::string& contents) {
      const TensorMeta& meta = table_.Meta(id);
      Tensor tensor =
          id == in_place
              ? fences.emplace(id, fences.at(overwritten)).first->second.tensor
              : fences
                    .insert_or_assign(id, Fenced(meta.dtype, shape, meta.device, poison, contents))
                    .first->second.tensor;
      tensor.ShareLoD(values_[id].tensor(), SIZE_MAX);
      return tensor;
    };
    for (const auto& [id, bytes] : inputs_) {
      (values[id] = values_[id]).mutable_tensor() = fence(id, table_.Meta(id).shape, bytes);
    }
    ForEachValue(step_.call.outputs, [&](ValueId id) {
      values[id] = values_[id];
      if (IsKnown(table_.Meta(id).shape))
        values[id].mutable_tensor() = fence(id, table_.Meta(id).shape, {});
    });
    const Fenced scratch(DataType::kUInt8, {static_cast<int64_t>(step_.scratch_bytes)},
                         step_.place.device, poison);
    const KernelContext::OutputAllocator allocate = [&](ValueId id, const Shape& shape) {
      return fence(id, shape, {});
    };
    step_.kernel(KernelContext(step_.call, table_, values, scratch.tensor.address(), random_key_,
                               &allocate));

    scratch.Read(step_, "its scratch memory");
    for (const auto& [id, bytes] : inputs_) {
      if (id == overwritten) continue;
      const std::string after = fences.at(id).Read(step_, names_[id]);
      OARLOCK_CHECK_AS(kKernelFault, after == bytes, "the kernel ", step_.kernel_name,
                       " changes its ", names_[id], " in ", Compare(id, bytes, after));
    }
    Contents outputs;
    ForEachValue(step_.call.outputs, [&](ValueId id) {
      OARLOCK_CHECK_AS(kKernelFault, fences.contains(id), "the kernel ", step_.kernel_name,
                       " does not allocate ", names_[id]);
      outputs[id] = fences.at(id).Read(step_, names_[id]);
    });
    return outputs;
  }

  const Step& step_;
  ValueTable& table_;
  std::span<const Variable> values_;
  uint64_t random_key_;
  std::map<ValueId, std::string> names_;
  Contents inputs_;
};

}  // namespace

void AuditKernel(const Step& step, ValueTable& table, std::span<const Variable> values,
                 uint64_t random_key) {
  Audit(step, table, values, random_key).Run();
}

}  // namespace oarlock
