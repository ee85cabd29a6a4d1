#pragma once

#include <string>

#include "platform/plugin.h"

namespace oarlock {

// The functions through which a plug-in's kernels see their contexts.
const OarlockHost& PluginHost();

// It declines what the table cannot describe: SelectedRows, and outputs with offsets of their own.
void RegisterPluginKernel(const OarlockPlugin& plugin, const OarlockKernel& kernel,
                          const std::string& place);

}  // namespace oarlock
