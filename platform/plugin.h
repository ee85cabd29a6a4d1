/* The C table through which a plug-in adds a place. It needs no other header of oarlock's, and
 * links to none of its libraries. docs/plugins.md is the guide.
 *
 * Within one ABI version, structs only grow at their ends. Each begins with its size, so that
 * either side can tell what the other knows. No exception may cross the table. */
#ifndef OARLOCK_PLATFORM_PLUGIN_H_
#define OARLOCK_PLATFORM_PLUGIN_H_

/* NOLINTBEGIN: this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define OARLOCK_PLUGIN_ABI 1

/* After a failure, oarlock raises the exception named here, with the plug-in's last_error(). */
typedef enum OarlockStatus {
  OARLOCK_OK = 0,
  OARLOCK_DECLINED = 1,      /* From prepare alone: the next kernel is tried. */
  OARLOCK_BAD_VALUE = 2,     /* ValueError */
  OARLOCK_BAD_INDEX = 3,     /* IndexError */
  OARLOCK_OUT_OF_MEMORY = 4, /* MemoryError */
  OARLOCK_FAILED = 5         /* RuntimeError */
} OarlockStatus;

typedef enum OarlockDtype {
  OARLOCK_BOOL = 0,
  OARLOCK_INT16 = 1,
  OARLOCK_INT32 = 2,
  OARLOCK_INT64 = 3,
  OARLOCK_FLOAT16 = 4,
  OARLOCK_FLOAT32 = 5,
  OARLOCK_FLOAT64 = 6,
  OARLOCK_UINT8 = 20,
  OARLOCK_INT8 = 21,
  OARLOCK_BFLOAT16 = 22,
  OARLOCK_COMPLEX64 = 23,
  OARLOCK_COMPLEX128 = 24,
  OARLOCK_UINT16 = 36,
  OARLOCK_UINT32 = 37,
  OARLOCK_UINT64 = 38
} OarlockDtype;

#define OARLOCK_DTYPE_BIT(dtype) ((uint64_t)1 << (dtype))

typedef enum OarlockDirection {
  OARLOCK_TO_DEVICE = 0,
  OARLOCK_TO_HOST = 1,
  OARLOCK_WITHIN_DEVICE = 2
} OarlockDirection;

typedef struct OarlockTensor {
  size_t size;
  void* data; /* A device address. Null while preparing. */
  OarlockDtype dtype;
  int32_t rank;
  const int64_t* shape;   /* -1 in an output that allocate_output has yet to size. */
  const int64_t* strides; /* In elements. Row-major, unless the kernel chose otherwise. */
  const int64_t* order;   /* The axes as they lie in memory, outermost first. */
  int64_t height;         /* Of SelectedRows, whose value this is; else -1. */
  int64_t lod_levels;
} OarlockTensor;

/* One preparation or run of a kernel. It, and all that is got from it, ends when that returns. */
typedef struct OarlockCall OarlockCall;

/* What a kernel may ask. A bad request gives 0 or null, and fails the call once the kernel returns.
 */
typedef struct OarlockHost {
  size_t size;

  int64_t (*input_count)(OarlockCall* call, const char* slot);
  int64_t (*output_count)(OarlockCall* call, const char* slot);
  /* Null for an optional slot that is absent. */
  const OarlockTensor* (*input)(OarlockCall* call, const char* slot, int64_t index);
  const OarlockTensor* (*output)(OarlockCall* call, const char* slot, int64_t index);

  int64_t (*attr_int)(OarlockCall* call, const char* name);  /* Bools too. */
  double (*attr_float)(OarlockCall* call, const char* name); /* Likewise. */
  const char* (*attr_string)(OarlockCall* call, const char* name);
  const int64_t* (*attr_ints)(OarlockCall* call, const char* name, int64_t* count);
  const double* (*attr_floats)(OarlockCall* call, const char* name, int64_t* count);

  /* While preparing. keep_layout takes the slot with whatever strides it has; call it first. */
  void (*keep_layout)(OarlockCall* call, const char* slot);
  void (*require_scratch)(OarlockCall* call, size_t bytes);

  /* While running. */
  void* (*scratch)(OarlockCall* call);
  uint64_t (*random_key)(OarlockCall* call);
  const OarlockTensor* (*allocate_output)(OarlockCall* call, const char* slot, int32_t rank,
                                          const int64_t* shape);
  /* The offsets of an input's innermost sequences, in host memory; null if it has no LoD. */
  const int64_t* (*sequence_offsets)(OarlockCall* call, const char* slot, int64_t* count);

  /* While preparing. An order has an entry for each axis, as in OarlockTensor. */
  void (*require_order)(OarlockCall* call, const char* slot, const int64_t* order);
  void (*set_output_order)(OarlockCall* call, const char* slot, const int64_t* order);
  /* Promises that `run` only queues work, which depends on nothing but the state and the addresses
   * of its tensors and scratch. It may then be recorded once, and replayed in its place. */
  void (*allow_replay)(OarlockCall* call);
  /* Follows the kernel's name in reports: the algorithm that a library chose, say. */
  void (*set_detail)(OarlockCall* call, const char* detail);
  /* A flag such as "FLAGS_allow_tf32", as an integer. */
  int64_t (*flag)(OarlockCall* call, const char* name);
  /* For failures that synchronize reports: the program's op, and the line that made it or "". */
  const char* (*source_op)(OarlockCall* call);
  const char* (*source_line)(OarlockCall* call);

  /* While running; all in host memory. An input's rows have been checked against its height. */
  const int64_t* (*rows)(OarlockCall* call, const char* slot, int64_t index, int64_t* count);
  void (*set_rows)(OarlockCall* call, const char* slot, const int64_t* rows, int64_t count);
  const int64_t* (*offsets)(OarlockCall* call, const char* slot, int64_t index, int64_t level,
                            int64_t* count);
  /* Gives an output all its lod_levels: level i has counts[i] offsets. */
  void (*set_offsets)(OarlockCall* call, const char* slot, const int64_t* const* levels,
                      const int64_t* counts);

  /* The op's names, in the order of their declaration; null past the last. */
  const char* (*input_slot)(OarlockCall* call, int64_t index);
  const char* (*output_slot)(OarlockCall* call, int64_t index);
  const char* (*attr_name)(OarlockCall* call, int64_t index);
} OarlockHost;

/* What a kernel is offered only if it says so. */
#define OARLOCK_TAKES_ROWS 1u   /* SelectedRows. An output has the first input's rows until set. */
#define OARLOCK_SETS_OFFSETS 2u /* Outputs whose LoD is not an input's. */

typedef struct OarlockKernel {
  size_t size;
  const char* op_type;
  const char* name;
  uint64_t dtypes; /* OARLOCK_DTYPE_BITs, of the first input or else of the first output. */

  /* Optional; called for each set of shapes. `release` frees the state that it leaves. */
  OarlockStatus (*prepare)(OarlockCall* call, void* stream, void** state);
  void (*release)(void* state);
  /* Queues the work, which must write every element of the outputs. Threads share the state. */
  OarlockStatus (*run)(OarlockCall* call, void* stream, const void* state);

  uint64_t abilities;
} OarlockKernel;

/* A copy to the device has read the host's memory when it returns, so oarlock need not wait. */
#define OARLOCK_STAGES_UPLOADS 1u
/* The kernel of prim.copy honours any `layout` attribute. */
#define OARLOCK_COPIES_TO_ANY_ORDER 2u

/* Any thread may call these at any time. The work of a stream must take effect in order. */
typedef struct OarlockPlugin {
  uint32_t abi; /* OARLOCK_PLUGIN_ABI; first in every version. */
  size_t size;
  const char* name; /* The place's, unless the user gives another. */

  /* Called first, once for each name under which the plug-in is loaded. `host` lives for ever. */
  OarlockStatus (*init)(const OarlockHost* host, int32_t* device_count);
  /* The text of this thread's latest failure. */
  const char* (*last_error)(void);

  /* oarlock makes one stream for a device when it first uses it, and keeps it. */
  OarlockStatus (*create_stream)(int32_t device, void** stream);
  OarlockStatus (*synchronize)(void* stream);

  /* At least one byte, aligned to 64. oarlock adds offsets to an address, and never reads it. */
  OarlockStatus (*allocate)(void* stream, size_t bytes, void** address);
  /* Work that is already queued may still use the memory. */
  void (*release)(void* stream, void* address);
  /* oarlock synchronizes before it touches the host's side again. */
  OarlockStatus (*copy)(void* stream, void* to, const void* from, size_t bytes,
                        OarlockDirection direction);

  const OarlockKernel* const* kernels;
  size_t kernel_count;

  /* The rest is optional. */
  uint64_t features;
  int32_t dlpack_device_type; /* Not 0: other libraries may share the memory, as this type. */

  /* Calls work(context), and keeps what this thread queues meanwhile instead of doing it. */
  OarlockStatus (*record)(void* stream, void (*work)(void*), void* context, void** recording);
  OarlockStatus (*replay)(void* stream, void* recording);
  /* A replay that is queued must still take effect. */
  void (*release_recording)(void* stream, void* recording);
} OarlockPlugin;

/* The one symbol that a plug-in exports. */
__attribute__((visibility("default"))) const OarlockPlugin* oarlock_plugin(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND */

#endif
