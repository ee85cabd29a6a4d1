#pragma once

namespace oarlock::mkldnn {

// Whether oneDNN uses VNNI: the processor has it, and ONEDNN_MAX_CPU_ISA allows it.
bool HasVnni();

}  // namespace oarlock::mkldnn
