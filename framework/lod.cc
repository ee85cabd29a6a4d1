#include "framework/lod.h"

#include <algorithm>

#include "platform/errors.h"

namespace oarlock {

void CheckLoD(const LoD& lod) {
  for (size_t level = 0; level < lod.size(); ++level) {
    const Ints& offsets = lod[level];
    OARLOCK_CHECK(
        !offsets.empty() && offsets[0] == 0 && std::is_sorted(offsets.begin(), offsets.end()),
        "LoD offsets must start at 0 and never fall, but level ", level, " is ", offsets);
    if (level + 1 == lod.size()) break;
    OARLOCK_CHECK(offsets.back() == std::ssize(lod[level + 1]) - 1, "LoD level ", level, " covers ",
                  offsets.back(), " sequences, but the next level has ",
                  std::ssize(lod[level + 1]) - 1);
  }
}

LoD LoDFromLengths(const std::vector<Ints>& lengths) {
  LoD lod;
  for (const Ints& level : lengths) {
    OARLOCK_CHECK(IsKnown(level), "sequence lengths must not be negative, but got ", level);
    Ints& offsets = lod.emplace_back(1, 0);
    for (const int64_t length : level) offsets.push_back(AddSizes(offsets.back(), length));
  }
  return lod;
}

std::vector<Ints> LengthsFromLoD(const LoD& lod) {
  std::vector<Ints> lengths;
  for (const Ints& offsets : lod) {
    Ints& level = lengths.emplace_back();
    for (size_t i = 1; i < offsets.size(); ++i) level.push_back(offsets[i] - offsets[i - 1]);
  }
  return lengths;
}

}  // namespace oarlock
