#include "kernels/gpu/kernel.h"

namespace oarlock::gpu {
namespace {

constexpr size_t kScratchAlignment = 256;

const OarlockHost* host = nullptr;

// The host has noted what was wrong with the request, and raises that in place of this.
template <class T>
T* Granted(T* answer) {
  if (answer == nullptr) throw Failure(OARLOCK_FAILED, "a kernel asks for what its op lacks");
  return answer;
}

Meta MetaOf(const OarlockTensor* given) {
  const OarlockTensor& tensor = *Granted(given);
  const auto list = [&](const int64_t* values) { return Ints(values, values + tensor.rank); };
  return {tensor.dtype,       list(tensor.shape), list(tensor.strides),
          list(tensor.order), tensor.height,      tensor.lod_levels};
}

Array ArrayOf(const OarlockTensor* tensor) {
  return tensor != nullptr ? Array{tensor->data, tensor->dtype} : Array{};
}

template <class T, class... Parameters, class... Arguments>
std::vector<T> ListFrom(const T* (*ask)(Parameters...), Arguments... arguments) {
  int64_t count = 0;
  const T* values = ask(arguments..., &count);
  return {values, values + count};
}

Ints OffsetsOrFail(Ints offsets) {
  Granted(offsets.empty() ? nullptr : offsets.data());
  return offsets;
}

size_t Aligned(size_t bytes) {
  return (bytes + kScratchAlignment - 1) / kScratchAlignment * kScratchAlignment;
}

}  // namespace

void SetHost(const OarlockHost* given) { host = given; }

std::vector<KernelDef>& KernelDefs() {
  static auto* defs = new std::vector<KernelDef>;
  return *defs;
}

int64_t Context::Count(const char* slot) const { return host->input_count(call_, slot); }
bool Context::HasOutput(const char* slot) const { return host->output_count(call_, slot) > 0; }
Meta Context::Output(const char* slot) const { return MetaOf(host->output(call_, slot, 0)); }

Meta Context::Input(const char* slot, int64_t index) const {
  return MetaOf(host->input(call_, slot, index));
}

Array Run::In(const char* slot, int64_t index) const {
  return ArrayOf(host->input(call_, slot, index));
}

Array Run::Out(const char* slot) const { return ArrayOf(host->output(call_, slot, 0)); }

void* Run::Address(Scratch scratch) const {
  if (scratch.bytes == 0) return nullptr;
  auto* base = static_cast<std::byte*>(host->scratch(call_));
  const auto address = reinterpret_cast<uintptr_t>(base);
  return base + (Aligned(address) - address) + scratch.offset;
}

void Run::Zero(void* address, size_t bytes) const {
  if (bytes > 0) OARLOCK_CUDA(cudaMemsetAsync, address, 0, bytes, stream());
}

void Run::Copy(void* to, const void* from, size_t bytes) const {
  if (bytes > 0 && to != from)
    OARLOCK_CUDA(cudaMemcpyAsync, to, from, bytes, cudaMemcpyDeviceToDevice, stream());
}

uint64_t Run::random_key() const { return host->random_key(call_); }

Array Run::AllocateOutput(const char* slot, const Ints& shape) const {
  return ArrayOf(Granted(
      host->allocate_output(call_, slot, static_cast<int32_t>(shape.size()), shape.data())));
}

Ints Run::Rows(const char* slot, int64_t index) const {
  Ints rows = ListFrom(host->rows, call_, slot, index);
  Granted(std::ssize(rows) == Input(slot, index).shape[0] ? this : nullptr);
  return rows;
}

void Run::SetRows(const char* slot, const Ints& rows) const {
  host->set_rows(call_, slot, rows.data(), std::ssize(rows));
}

Ints Run::SequenceOffsets(const char* slot) const {
  return OffsetsOrFail(ListFrom(host->sequence_offsets, call_, slot));
}

Ints Run::Offsets(const char* slot, int64_t index, int64_t level) const {
  return OffsetsOrFail(ListFrom(host->offsets, call_, slot, index, level));
}

void Run::SetOffsets(const char* slot, const std::vector<Ints>& levels) const {
  std::vector<const int64_t*> starts;
  Ints counts;
  for (const Ints& level : levels) {
    starts.push_back(level.data());
    counts.push_back(std::ssize(level));
  }
  host->set_offsets(call_, slot, starts.data(), counts.data());
}

std::shared_ptr<const int64_t> Run::Upload(const Ints& values) const {
  return std::static_pointer_cast<const int64_t>(
      gpu_.Keep(values.data(), values.size() * sizeof(int64_t)));
}

Ints Run::Download(const int64_t* values, int64_t count) const {
  Ints copy(count);
  gpu_.staging().Download(copy.data(), values, count * sizeof(int64_t));
  return copy;
}

const char* Prepare::InputSlot(int64_t index) const { return host->input_slot(call_, index); }
const char* Prepare::AttrName(int64_t index) const { return host->attr_name(call_, index); }
int64_t Prepare::Int(const char* name) const { return host->attr_int(call_, name); }
double Prepare::Float(const char* name) const { return host->attr_float(call_, name); }
Ints Prepare::IntList(const char* name) const { return ListFrom(host->attr_ints, call_, name); }
bool Prepare::AllowsTf32() const { return host->flag(call_, "FLAGS_allow_tf32") != 0; }

std::string Prepare::String(const char* name) const {
  return Granted(host->attr_string(call_, name));
}

std::vector<double> Prepare::FloatList(const char* name) const {
  return ListFrom(host->attr_floats, call_, name);
}

Meta Prepare::KeepOrder(const char* slot) {
  host->keep_layout(call_, slot);
  return Input(slot);
}

void Prepare::RequireOrder(const char* slot, const Ints& order) {
  host->require_order(call_, slot, order.data());
}

void Prepare::SetOutputOrder(const char* slot, const Ints& order) {
  host->set_output_order(call_, slot, order.data());
}

Ints Prepare::ImageOrder(const char* slot) {
  const Meta image = KeepOrder(slot);
  Ints order = image.order == ChannelsLast(image.rank()) ? image.order : PlainOrder(image.rank());
  RequireOrder(slot, order);
  return order;
}

Scratch Prepare::ReserveBytes(size_t bytes) {
  const Scratch part{scratch_bytes_, bytes};
  scratch_bytes_ += Aligned(bytes);
  return part;
}

FaultSite Prepare::Faults() const {
  return gpu_.faults().SiteFor(host->source_op(call_), host->source_line(call_));
}

void Prepare::SetDetail(const std::string& detail) { host->set_detail(call_, detail.c_str()); }

bool Prepare::HasNothingToWrite() const {
  for (int64_t i = 0; const char* slot = host->output_slot(call_, i); ++i) {
    if (HasOutput(slot) && Output(slot).numel() != 0) return false;
  }
  return true;
}

Kernel Prepare::Finish(const KernelDef& def) {
  if (def.abilities == 0 && HasNothingToWrite()) return [](const Run& /*run*/) {};
  Kernel kernel = def.prepare(*this);
  if (scratch_bytes_ > 0) host->require_scratch(call_, scratch_bytes_ + kScratchAlignment);
  if (is_replayable_) host->allow_replay(call_);
  return kernel;
}

}  // namespace oarlock::gpu
