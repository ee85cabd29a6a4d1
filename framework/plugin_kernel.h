#pragma once

#include <string>

#include "platform/plugin.h"

namespace oarlock {

// The functions through which a plug-in's kernels see their contexts.
const OarlockHost& PluginHost();

// It declines SelectedRows, and outputs with offsets of their own, unless its abilities cover them.
void RegisterPluginKernel(const OarlockPlugin& plugin, const OarlockKernel& kernel,
                          const std::string& place);

}  // namespace oarlock
