/* Loads and runs the artifacts that `ingot compile` writes.
 *
 * A program is immutable, and any number of threads may share it. A context holds everything that a call
 * changes, and one thread at a time may use it. No function aborts or throws. */
#ifndef INGOT_RUNTIME_H
#define INGOT_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifndef INGOT_API
#define INGOT_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum ingot_status {
  INGOT_OK = 0,
  INGOT_ERROR_FILE = 1,        /* The file cannot be read. */
  INGOT_ERROR_ARTIFACT = 2,    /* The bytes are not an artifact, or are a damaged one. */
  INGOT_ERROR_UNSUPPORTED = 3, /* The artifact needs a newer runtime, another processor or a library. */
  INGOT_ERROR_ARGUMENT = 4,    /* An argument or a bound tensor is refused; nothing has run. */
  INGOT_ERROR_FAULT = 5,       /* The data failed a check during the call, such as an index's bounds. */
  INGOT_ERROR_MEMORY = 6,
  INGOT_ERROR_KERNEL = 7,     /* One of the application's kernels failed during the call. */
  INGOT_ERROR_DEVICE = 8,     /* The GPU, its driver or one of its libraries failed. */
  INGOT_ERROR_INTERRUPTED = 9 /* The context's poll function stopped the call. */
} ingot_status;

typedef enum ingot_dtype {
  INGOT_BOOL = 0,
  INGOT_U8 = 1,
  INGOT_I8 = 2,
  INGOT_I16 = 3,
  INGOT_I32 = 4,
  INGOT_I64 = 5,
  INGOT_F16 = 6,
  INGOT_BF16 = 7,
  INGOT_F32 = 8,
  INGOT_F64 = 9,
  /* Complex numbers: a real part, then an imaginary one. */
  INGOT_C64 = 10,
  INGOT_C128 = 11,
  /* Any other, such as a checkpoint's 8-bit floats. Nothing takes it. */
  INGOT_OTHER_DTYPE = 255
} ingot_dtype;

/* Dense and row-major. An input whose `data` is not aligned to the element size is copied in each call.
 * For a CUDA program, `data` may point to the memory of the host or of the GPU. */
typedef struct ingot_tensor {
  void* data;
  ingot_dtype dtype;
  size_t rank;
  const int64_t* sizes;
} ingot_tensor;

typedef struct ingot_named_tensor {
  const char* name;
  ingot_tensor tensor;
} ingot_named_tensor;

/* The runtime owns every `_info` structure, and later versions may append members to them. */

/* An input, an output or a state tensor. */
typedef struct ingot_port_info {
  const char* name;
  ingot_dtype dtype;
  size_t rank;
  /* The inclusive range of each size; INT64_MAX means no upper limit. */
  const int64_t* min_sizes;
  const int64_t* max_sizes;
  /* Each size as a formula: "128", "s0", "2*s0 + 1". */
  const char* const* size_formulas;
  /* Nonzero for an input that calls change in the caller's memory. */
  int written;
  /* Nonzero for an output with a size that only the call tells. Until then that size is -1. */
  int depends_on_data;
} ingot_port_info;

typedef struct ingot_entry_info {
  const char* name;
  size_t input_count;
  const ingot_port_info* const* inputs;
  size_t output_count;
  const ingot_port_info* const* outputs;
  /* How the original function nests its arguments and results, as JSON. Empty means flat. */
  const char* input_tree;
  const char* output_tree;
} ingot_entry_info;

typedef struct ingot_note {
  const char* key;
  const char* value;
} ingot_note;

typedef struct ingot_program_info {
  size_t entry_count;
  const ingot_entry_info* const* entries;
  size_t state_count;
  const ingot_port_info* const* states;
  /* The processor that the chosen code was compiled for. */
  const char* cpu;
  /* The names of the kernels that the application must give to ingot_context_set_kernel. */
  size_t host_kernel_count;
  const char* const* host_kernels;
  /* What an artifact that was compiled with --external-weights needs from ingot_program_with_weights. */
  size_t external_weight_count;
  const ingot_port_info* const* external_weights;
  /* "cpu" or "cuda". */
  const char* device;
  /* Nonzero if the program cannot run until it has been given its external weights. */
  int lacks_weights;
  /* What was given to --metadata, and what the compiler recorded of its source and options. */
  size_t metadata_count;
  const ingot_note* metadata;
  size_t provenance_count;
  const ingot_note* provenance;
} ingot_program_info;

/* One step of a call, summed over the calls since profiling was switched on. */
typedef struct ingot_step_info {
  const char* label;
  const char* kernel;
  int64_t tiles; /* In the latest call. */
  uint64_t calls;
  uint64_t nanoseconds;
  const char* module;
  /* The arithmetic and the least memory traffic of the latest call. */
  int64_t flops;
  int64_t bytes;
} ingot_step_info;

/* One call of a user-defined operator. Nothing in it outlives the call, and no output overlaps anything. */
typedef struct ingot_kernel_call {
  const char* name;
  /* One for each parameter of the operator's schema, not to be written. A number has rank 0, and a list or a
   * string (as UTF-8 bytes) rank 1. None has rank 0 and NULL data. */
  size_t input_count;
  const ingot_tensor* inputs;
  /* Uninitialized, for the kernel to fill. */
  size_t output_count;
  const ingot_tensor* outputs;
  /* Where a kernel that fails may write the cause. */
  char* message;
  size_t message_capacity;
} ingot_kernel_call;

/* Runs on the thread that called ingot_run, and returns 0 for success. It must not use that call's context.
 */
typedef int (*ingot_kernel)(const ingot_kernel_call* call, void* user);

/* Returns nonzero to stop the call. It must not use that call's context. */
typedef int (*ingot_poll)(void* user);

typedef struct ingot_program ingot_program;
typedef struct ingot_context ingot_context;

/* The library's version: "0.1.0". */
INGOT_API const char* ingot_version(void);
/* "f32", "b8". NULL and 0 for a value that is not a dtype. */
INGOT_API const char* ingot_dtype_name(ingot_dtype dtype);
INGOT_API size_t ingot_dtype_size(ingot_dtype dtype);

/* Programs */

/* The default: reads all weights to compare them with their checksums. */
#define INGOT_LOAD_CHECK_WEIGHTS 1U
/* The bytes outlive the program and its contexts, so they need no copy if they are aligned to 64. */
#define INGOT_LOAD_BORROW 2U
/* Does not read the weights until calls do. The manifest and the code are always checked. */
#define INGOT_LOAD_TRUST_WEIGHTS 4U

/* On failure `*program` is NULL, and `message` holds as much of the cause as fits in `capacity` bytes. */
INGOT_API ingot_status ingot_program_load(const char* path, uint32_t flags, ingot_program** program,
                                          char* message, size_t capacity);
INGOT_API ingot_status ingot_program_load_memory(const void* bytes, size_t size, uint32_t flags,
                                                 ingot_program** program, char* message, size_t capacity);
/* For the loader that `--emit static` writes. `code` has the address of an executable copy of each variant.
 */
INGOT_API ingot_status ingot_program_load_linked(const void* bytes, size_t size, const void* const* code,
                                                 ingot_program** program, char* message, size_t capacity);
/* Makes a new program from one whose weights are external. It copies them. If `program` has weights, those
 * that are not given stay, and the two programs share what is equal. Tied weights may come under any
 * of their names, and a tensor with a state's name is that state's first value. One that the program cannot
 * use is refused, unless it is harmless as a checkpoint's unused head is (docs/weights.md). */
INGOT_API ingot_status ingot_program_with_weights(const ingot_program* program,
                                                  const ingot_named_tensor* weights, size_t count,
                                                  ingot_program** result, char* message, size_t capacity);
/* The program lives on until its last context is freed. */
INGOT_API void ingot_program_free(ingot_program* program);
INGOT_API const ingot_program_info* ingot_program_describe(const ingot_program* program);
/* The value for a key of the artifact's metadata, or NULL. It lives as long as the program. */
INGOT_API const char* ingot_program_metadata(const ingot_program* program, const char* key);

/* Contexts */

/* The first entry point is selected. */
INGOT_API ingot_status ingot_context_create(const ingot_program* program, ingot_context** context);
INGOT_API void ingot_context_free(ingot_context* context);
/* The cause of the context's latest failure; empty if it has had none. */
INGOT_API const char* ingot_context_error(const ingot_context* context);
/* Directs the functions below at an entry point. Each keeps its own bindings, and all share the state. */
INGOT_API ingot_status ingot_context_select(ingot_context* context, const char* entry);
/* The most threads that a call uses, counting the caller. 0 is the default: what the process's affinity and
 * CPU quota allow. */
INGOT_API ingot_status ingot_context_set_threads(ingot_context* context, int count);
INGOT_API int ingot_context_threads(const ingot_context* context);
/* Has a CUDA program's calls run on a CUstream or cudaStream_t, where NULL is the default stream. From then
 * on a call does not wait for the GPU unless it has tensors on the host. If such a call fails a check, every
 * bit of its outputs is set, and a later call or ingot_context_wait returns the error. */
INGOT_API ingot_status ingot_context_set_stream(ingot_context* context, void* stream);
/* Waits for the stream of a CUDA program, and reports a call that failed on it. Does nothing on the CPU. */
INGOT_API ingot_status ingot_context_wait(ingot_context* context);
/* Registers the kernel of a user-defined operator, such as "mylib::clip", for all entry points. NULL removes
 * it. A name that the program does not call is ignored, so one set of kernels can serve any program. */
INGOT_API ingot_status ingot_context_set_kernel(ingot_context* context, const char* name, ingot_kernel kernel,
                                                void* user);
/* Has calls run `poll` on their own thread about every 50 ms. NULL removes it. */
INGOT_API void ingot_context_set_poll(ingot_context* context, ingot_poll poll, void* user);
/* Returns every state tensor to its first value, and gives back the memory that large calls took. */
INGOT_API void ingot_context_reset(ingot_context* context);
/* Restarts the context's random numbers from `seed`, as every later reset does too. Without this, each
 * context draws a seed from the system, and again in a forked process. */
INGOT_API void ingot_context_seed(ingot_context* context, uint64_t seed);
/* For a CUDA program this is a copy on the host, which the next call takes over with any changes. */
INGOT_API ingot_status ingot_context_state(ingot_context* context, size_t index, ingot_tensor* state);
/* Starts timing each step from zero, or stops timing. */
INGOT_API void ingot_context_set_profiling(ingot_context* context, int enabled);
/* NULL past the last step. */
INGOT_API const ingot_step_info* ingot_context_step(const ingot_context* context, size_t index);

/* Calls. A binding lasts until it is replaced, and its data must stay valid through each call. */

/* Copies the sizes, but not the data. */
INGOT_API ingot_status ingot_bind_input(ingot_context* context, size_t index, const ingot_tensor* input);
INGOT_API ingot_status ingot_bind_input_named(ingot_context* context, const char* name,
                                              const ingot_tensor* input);
/* `strides` count elements, and may be zero or negative. Unless they are row-major, each call copies the
 * data. */
INGOT_API ingot_status ingot_bind_input_strided(ingot_context* context, size_t index,
                                                const ingot_tensor* input, const int64_t* strides);
/* Both take a `const DLTensor*`, and do not take over its owner. An output must be row-major, and is bound as
 * so many bytes. */
INGOT_API ingot_status ingot_bind_input_dlpack(ingot_context* context, size_t index, const void* tensor);
INGOT_API ingot_status ingot_bind_output_dlpack(ingot_context* context, size_t index, const void* tensor);
/* Has calls write an output to `capacity` bytes at `data`. With NULL, the default, the context owns the
 * output, which stays valid until the entry point's next call. */
INGOT_API ingot_status ingot_bind_output(ingot_context* context, size_t index, void* data, size_t capacity);
INGOT_API ingot_status ingot_bind_output_named(ingot_context* context, const char* name, void* data,
                                               size_t capacity);
/* Describes an output for the inputs now bound, so its sizes are known before the call. `data` is NULL for
 * a context-owned output that has not been computed. The context owns the sizes, and changes them when
 * inputs of other sizes are used. */
INGOT_API ingot_status ingot_get_output(ingot_context* context, size_t index, ingot_tensor* output);
INGOT_API ingot_status ingot_get_output_named(ingot_context* context, const char* name, ingot_tensor* output);
/* A call that fails or is stopped leaves the outputs undefined. Each state tensor and written input holds
 * what the original would have stored up to some point before the failure. */
INGOT_API ingot_status ingot_run(ingot_context* context);

#ifdef __cplusplus
}
#endif

#endif /* INGOT_RUNTIME_H */
