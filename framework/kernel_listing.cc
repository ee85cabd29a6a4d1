#include "framework/kernel_listing.h"

#include <algorithm>

#include "framework/gradient_op.h"
#include "framework/kernel.h"
#include "framework/passes/op_names.h"

namespace oarlock {
namespace {

using Listing = std::map<std::pair<std::string, DataType>, std::string>;

// The gradient of a decomposed op is done by its primitives' gradients, and a rule's by ops that
// run where the forward op does.
Strings PrimitivesOf(const OpDef& def) {
  if (def.forward == nullptr) return def.primitives;
  if (!def.decompose) return {};
  if (def.forward->gradient) return {def.forward->type};
  Strings gradients;
  for (const std::string& type : PrimitivesOf(*def.forward)) {
    const std::string gradient = Join({type, kGradTypeSuffix});
    gradients.push_back(FindOp(gradient) != nullptr ? gradient : type);
  }
  return gradients;
}

Listing ListingOf(const OpDef& def);

Listing SharedByAll(const Strings& types) {
  Listing shared;
  for (size_t i = 0; i < types.size(); ++i) {
    const Listing next = ListingOf(GetOp(types[i]));
    if (i == 0) shared = next;
    std::erase_if(shared, [&](const auto& entry) { return !next.contains(entry.first); });
  }
  return shared;
}

Listing ListingOf(const OpDef& def) {
  Listing listing;
  // Views and control ops leave their values wherever they are.
  const auto list_everywhere = [&](const std::string& name) {
    Strings places = DevicePlaces();
    places.emplace_back(kCpu);
    for (const std::string& place : places) {
      for (const DataType dtype : kAnyType.List())
        listing.try_emplace({place, dtype}, Join({def.type, "/", name}));
    }
  };
  if (def.control != nullptr) list_everywhere("control");
  for (const KernelDef& kernel : KernelsOf(def.type)) {
    if (kernel.is_tuned) continue;
    if (kernel.is_view) list_everywhere(kernel.name);
    for (const DataType dtype : kernel.dtypes.List()) {
      listing.try_emplace({kernel.place, dtype}, Join({def.type, "/", kernel.name}));
    }
  }
  listing.merge(SharedByAll(PrimitivesOf(def)));
  // A place that can cast runs narrow dtypes through its kernels for wide ones.
  for (const KernelDef& cast : KernelsOf(op_names::kCast)) {
    for (const DataType dtype : cast.dtypes.List()) {
      const auto wide = listing.find({cast.place, Widened(dtype)});
      if (wide != listing.end()) listing.try_emplace({cast.place, dtype}, wide->second);
    }
  }
  DataTypes accepted = def.forward != nullptr && !def.on_shares ? kFloats : kAnyType;
  const bool keyed_by_input = !def.inputs.empty() && !def.inputs.front().Is(kOptional);
  std::erase_if(listing, [&](const auto& entry) {
    const DataType dtype = entry.first.second;
    return !accepted.Has(dtype) || (keyed_by_input && !def.inputs.front().dtypes.Has(dtype));
  });
  return listing;
}

}  // namespace

std::vector<ListedKernel> ListKernels(const OpDef& def) {
  std::vector<ListedKernel> kernels;
  for (const auto& [key, name] : ListingOf(def)) kernels.push_back({key.first, key.second, name});
  return kernels;
}

}  // namespace oarlock
