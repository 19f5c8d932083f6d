// The C interface, for C99 and later. The caller owns all tensor memory.
//
// A function that returns a status changes none of its outputs unless that is PHI_OK. No exception
// crosses the interface, and callbacks must let none through either.

#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "phi/core/export.h"
#include "phi/core/version.h"

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(readability-identifier-naming): C's conventions.

typedef int32_t phi_status;
enum {
  PHI_OK,
  PHI_INVALID_ARGUMENT,
  PHI_NOT_FOUND,
  PHI_ALREADY_EXISTS,
  PHI_RESOURCE_EXHAUSTED,
  PHI_DEVICE_ERROR,
  PHI_UNKNOWN_ERROR
};

/// The message of this thread's last failure. It lasts until the next.
PHI_API const char* phi_last_error(void);

/// The library's version, such as "1.0.0".
PHI_API const char* phi_version(void);

/// 0 is no dtype, and no type of attribute, so that a field that was left out is an error.
typedef int32_t phi_dtype;
enum {
  PHI_BOOL = 1,
  PHI_UINT8,
  PHI_INT8,
  PHI_INT16,
  PHI_INT32,
  PHI_INT64,
  PHI_FLOAT16,
  PHI_BFLOAT16,
  PHI_FLOAT32,
  PHI_FLOAT64,
  PHI_COMPLEX64,
  PHI_COMPLEX128
};

enum { PHI_CPU, PHI_CUDA };
typedef struct phi_device {
  int32_t type;
  int32_t index;
} phi_device;

enum {
  PHI_TENSOR,
  /// An input whose `data` points to one bool, int64, float64 or complex128 on the host.
  PHI_SCALAR,
  /// An optional input, or an output, that is left out.
  PHI_ABSENT,
  /// An output of phi_plan_create that gets the layout that the op infers.
  PHI_INFERRED,
  /// An input that phi_weights_tensor gave.
  PHI_PACKED
};

/// A view of an operand.
typedef struct phi_tensor {
  void* data;
  phi_dtype dtype;
  int32_t rank;
  const int64_t* shape;
  /// In elements. Null means row-major.
  const int64_t* strides;
  phi_device device;
  int32_t kind;
} phi_tensor;

/// A bool attribute is the integer 0 or 1.
enum {
  PHI_ATTRIBUTE_INTEGER = 1,
  PHI_ATTRIBUTE_REAL,
  PHI_ATTRIBUTE_TEXT,
  PHI_ATTRIBUTE_LIST,
  PHI_ATTRIBUTE_REALS
};

/// `type` says which of the values is read.
typedef struct phi_attribute {
  const char* name;
  int32_t type;
  int64_t integer;
  double real;
  const char* text;
  const int64_t* list;
  /// Of `list`, or of `reals`.
  int32_t list_size;
  const double* reals;
} phi_attribute;

/// Optional inputs at the end may be dropped. There is an output for each of the op's. The tensors
/// of an input or output that is a list come one after another.
typedef struct phi_operands {
  const phi_tensor* inputs;
  int32_t input_count;
  const phi_tensor* outputs;
  int32_t output_count;
} phi_operands;

/// Tuned choices, for any number of contexts and threads. A context keeps its table alive.
typedef struct phi_tuning_table phi_tuning_table;
PHI_API phi_status phi_tuning_table_create(phi_tuning_table** table);
PHI_API void phi_tuning_table_destroy(phi_tuning_table* table);
PHI_API phi_status phi_tuning_table_load(phi_tuning_table* table, const char* file);
PHI_API phi_status phi_tuning_table_save(const phi_tuning_table* table, const char* file);

enum { PHI_PRECISION_OFF, PHI_PRECISION_O1, PHI_PRECISION_O2 };

/// As phi::ContextOptions. Start from phi_default_options, which records the size that the caller
/// was compiled with. Later versions add fields at the end, and give such a caller their defaults.
typedef struct phi_options {
  size_t struct_size;
  /// Every callback gets it. It must outlive the context and the plans that the context packed.
  void* user;
  /// Both or neither. Memory is aligned to 16 bytes or more, and null refuses a request.
  void* (*allocate)(void* user, size_t bytes, phi_device device, void* stream);
  void (*deallocate)(void* user, void* data, size_t bytes, phi_device device, void* stream);
  /// Runs task(work, 0) to task(work, count - 1) on any threads, and returns when all are done.
  void (*parallel_for)(void* user, int32_t count, void (*task)(void* work, int32_t index),
                       void* work);
  void (*trace)(void* user, const char* problem, const char* kernel);
  int32_t cuda_device;
  void* stream;
  int32_t threads;
  bool deterministic;
  bool strict;
  bool allow_tf32;
  bool full_promotion;
  int32_t precision_level;
  phi_dtype precision_dtype;
  size_t workspace_limit;
  size_t cache_capacity;
  bool tuning;
  phi_tuning_table* tuning_table;
  const char* force_kernel;
  /// As Allocator::is_stream_ordered.
  bool allocator_is_stream_ordered;
} phi_options;

/// Writes the defaults into `struct_size` bytes.
PHI_API void phi_options_init(phi_options* options, size_t struct_size);
static inline phi_options phi_default_options(void) {
  phi_options options;
  phi_options_init(&options, sizeof(options));
  return options;
}

/// It serves one thread at a time. Null options are the defaults. Destroying null does nothing.
typedef struct phi_context phi_context;
PHI_API phi_status phi_context_create(const phi_options* options, phi_context** context);
PHI_API void phi_context_destroy(phi_context* context);
PHI_API phi_status phi_context_set_stream(phi_context* context, void* stream);
PHI_API phi_status phi_context_synchronize(phi_context* context);

/// Runs an op. A plan tells the shapes and dtypes that its outputs must have.
PHI_API phi_status phi_call(phi_context* context, const char* op, phi_operands operands,
                            const phi_attribute* attributes, int32_t attribute_count);

/// As phi::PackedWeights. `value` may be freed afterwards.
typedef struct phi_weights phi_weights;
PHI_API phi_status phi_weights_create(phi_context* context, const phi_tensor* value,
                                      phi_weights** weights);
PHI_API void phi_weights_destroy(phi_weights* weights);
/// The input that stands for them in any call or plan. It lasts as long as they do.
PHI_API phi_status phi_weights_tensor(const phi_weights* weights, phi_tensor* input);

/// It is immutable, can be shared between threads, and outlives its context.
typedef struct phi_plan phi_plan;

/// Reads no operand's `data`. Outputs that are not listed are inferred.
PHI_API phi_status phi_plan_create(phi_context* context, const char* op, phi_operands operands,
                                   const phi_attribute* attributes, int32_t attribute_count,
                                   phi_plan** plan);
/// The same, from a problem string.
PHI_API phi_status phi_plan_parse(phi_context* context, const char* problem, phi_plan** plan);
/// Each makes a new plan, as Plan::Tuned and Plan::Packed do.
PHI_API phi_status phi_plan_tuned(const phi_plan* plan, phi_context* context, phi_plan** tuned);
PHI_API phi_status phi_plan_packed(const phi_plan* plan, phi_context* context, const char* input,
                                   const phi_tensor* value, phi_plan** packed);
PHI_API void phi_plan_destroy(phi_plan* plan);

/// The pointers last as long as the plan.
typedef struct phi_plan_info {
  /// Their `data` is null. Their strides are not, unless the rank is 0.
  const phi_tensor* outputs;
  int32_t output_count;
  size_t workspace_bytes;
  const char* problem;
  const char* kernel;
} phi_plan_info;
PHI_API phi_status phi_plan_describe(const phi_plan* plan, phi_plan_info* info);

/// With a null `workspace`, the context's is used.
PHI_API phi_status phi_plan_run(const phi_plan* plan, phi_context* context, phi_operands operands,
                                void* workspace, size_t workspace_bytes);

// Graphs, as phi::Graph, phi::CompiledGraph and phi::GraphPlan. A `name` may be null.

typedef struct phi_graph phi_graph;
/// A tensor or a number of a graph. 0 is an input that is left out.
typedef uint64_t phi_value;

PHI_API phi_status phi_graph_create(phi_graph** graph);
PHI_API void phi_graph_destroy(phi_graph* graph);
/// A size of -1 may change from run to run.
PHI_API phi_status phi_graph_input(phi_graph* graph, phi_dtype dtype, const int64_t* shape,
                                   int32_t rank, const char* name, phi_value* value);
/// A copy of a tensor or of a scalar. Packed weights are shared.
PHI_API phi_status phi_graph_constant(phi_graph* graph, phi_context* context,
                                      const phi_tensor* constant, phi_value* value);
/// Gives the op's first `output_count` outputs.
PHI_API phi_status phi_graph_call(phi_graph* graph, const char* op, const phi_value* inputs,
                                  int32_t input_count, const phi_attribute* attributes,
                                  int32_t attribute_count, const char* name, phi_value* outputs,
                                  int32_t output_count);

enum { PHI_RESHAPE = 1, PHI_TRANSPOSE, PHI_EXPAND, PHI_SLICE };
/// `arguments` are a shape, an order of dims, or a slice's axis, start, stop and step.
PHI_API phi_status phi_graph_view(phi_graph* graph, int32_t view, phi_value x,
                                  const int64_t* arguments, int32_t argument_count,
                                  const char* name, phi_value* value);
PHI_API phi_status phi_graph_output(phi_graph* graph, phi_value value);

/// It can be shared between threads, and outlives its graph and its context.
typedef struct phi_compiled_graph phi_compiled_graph;
PHI_API phi_status phi_graph_compile(const phi_graph* graph, phi_context* context,
                                     phi_compiled_graph** compiled);
PHI_API void phi_compiled_graph_destroy(phi_compiled_graph* compiled);
/// Plans for the operands' layouts if they are new, and runs.
PHI_API phi_status phi_compiled_graph_run(const phi_compiled_graph* compiled, phi_context* context,
                                          phi_operands operands);

typedef struct phi_graph_plan phi_graph_plan;
/// Reads no input's `data`.
PHI_API phi_status phi_compiled_graph_plan(const phi_compiled_graph* compiled, phi_context* context,
                                           const phi_tensor* inputs, int32_t input_count,
                                           phi_graph_plan** plan);
PHI_API void phi_graph_plan_destroy(phi_graph_plan* plan);

/// The pointers last as long as the plan.
typedef struct phi_graph_plan_info {
  /// Their `data` is null.
  const phi_tensor* outputs;
  int32_t output_count;
  size_t workspace_bytes;
  /// The steps as a table, and as a Graphviz graph.
  const char* listing;
  const char* dot;
} phi_graph_plan_info;
PHI_API phi_status phi_graph_plan_describe(const phi_graph_plan* plan, phi_graph_plan_info* info);
/// With a null `workspace`, the context's is used.
PHI_API phi_status phi_graph_plan_run(const phi_graph_plan* plan, phi_context* context,
                                      phi_operands operands, void* workspace,
                                      size_t workspace_bytes);

// The registry. The strings that a visitor gets last until it returns.

PHI_API phi_status phi_list_ops(void (*visit)(void* user, const char* op), void* user);

enum { PHI_INPUT, PHI_OPTIONAL_INPUT, PHI_OUTPUT, PHI_ATTRIBUTE, PHI_INPUT_LIST, PHI_OUTPUT_LIST };
/// In order. `default_value` is null but for an attribute, where it is as in a problem string.
PHI_API phi_status phi_list_parameters(const char* op,
                                       void (*visit)(void* user, int32_t role, const char* name,
                                                     const char* default_value),
                                       void* user);

/// In the order in which they are tried.
PHI_API phi_status phi_list_kernels(const char* op,
                                    void (*visit)(void* user, const char* backend, phi_dtype dtype,
                                                  const char* candidate),
                                    void* user);

PHI_API phi_status phi_load_plugin(const char* file);

// NOLINTEND(readability-identifier-naming)

#ifdef __cplusplus
}
#endif
