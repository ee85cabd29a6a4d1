#pragma once

// Include this before any Highway header. Every target costs a copy of every vector loop, so x86-64
// gets three: SSE2, AVX2 and AVX-512. Arm's scalable vectors cannot be members of a class.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE)
