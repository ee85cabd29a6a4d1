/* A plug-in on host memory with one kernel, which the macro ALTER may spoil. */
#include <stdlib.h>
#include <string.h>

#include "platform/plugin.h"

static const OarlockHost* host;
static int devices = 1;
static const char* slot = "X";

static OarlockStatus Init(const OarlockHost* given, int32_t* count) {
  host = given;
  *count = devices;
  return devices < 0 ? OARLOCK_FAILED : OARLOCK_OK;
}
static const char* LastError(void) { return "no driver"; }
static OarlockStatus CreateStream(int32_t device, void** stream) { return OARLOCK_OK; }
static OarlockStatus Synchronize(void* stream) { return OARLOCK_OK; }
static OarlockStatus Allocate(void* stream, size_t bytes, void** address) {
  return posix_memalign(address, 64, bytes) == 0 ? OARLOCK_OK : OARLOCK_OUT_OF_MEMORY;
}
static void Release(void* stream, void* address) { free(address); }
static OarlockStatus Copy(void* stream, void* to, const void* from, size_t bytes,
                          OarlockDirection direction) {
  memmove(to, from, bytes);
  return OARLOCK_OK;
}

/* masked_select, by way of the scratch memory. */
static OarlockStatus Prepare(OarlockCall* call, void* stream, void** state) {
  const OarlockTensor* x = host->input(call, "X", 0);
  host->require_scratch(call, x->shape[0] * sizeof(float));
  return x->rank == 1 ? OARLOCK_OK : OARLOCK_DECLINED;
}
static OarlockStatus Run(OarlockCall* call, void* stream, const void* state) {
  const OarlockTensor* x = host->input(call, slot, 0);
  if (x == NULL) return OARLOCK_FAILED;
  const char* mask = host->input(call, "Mask", 0)->data;
  float* chosen = host->scratch(call);
  int64_t count = 0;
  for (int64_t i = 0; i < x->shape[0]; ++i) {
    if (mask[i]) chosen[count++] = ((const float*)x->data)[i];
  }
  memcpy(host->allocate_output(call, "Y", 1, &count)->data, chosen, count * sizeof(float));
  return OARLOCK_OK;
}

const OarlockPlugin* oarlock_plugin(void) {
  static OarlockKernel first = {
      sizeof first, "masked_select", "c", OARLOCK_DTYPE_BIT(OARLOCK_FLOAT32), Prepare, NULL, Run};
  static OarlockKernel second;
  static const OarlockKernel* kernels[] = {&first, &second};
  static OarlockPlugin table = {
      OARLOCK_PLUGIN_ABI, sizeof table, "plain_c", Init, LastError, CreateStream,
      Synchronize,        Allocate,     Release,   Copy, kernels,   2};
  second = first;
  ALTER;
  return &table;
}
