#include <cstring>

#include "phi/capi/boundary.h"

namespace phi::inline v1::capi {
namespace {

class CallbackAllocator final : public Allocator {
 public:
  explicit CallbackAllocator(const phi_options& options) : options_(options) {
    NonNull(options.allocate, "allocate");
    NonNull(options.deallocate, "deallocate");
  }

  void* Allocate(std::size_t bytes, Device device, Stream stream) override {
    return options_.allocate(options_.user, bytes, ToC(device), stream);
  }
  void Deallocate(void* data, std::size_t bytes, Device device, Stream stream) noexcept override {
    options_.deallocate(options_.user, data, bytes, ToC(device), stream);
  }
  bool is_stream_ordered() const override { return options_.allocator_is_stream_ordered; }

 private:
  phi_options options_;
};

using Task = std::function<void(int)>;

void RunTask(void* work, std::int32_t index) { (*static_cast<const Task*>(work))(index); }

phi_options Defaults() {
  const ContextOptions defaults;
  return {.precision_dtype = ToC(defaults.mixed_precision.dtype),
          .workspace_limit = defaults.workspace_limit,
          .cache_capacity = defaults.cache_capacity};
}

// The caller's struct may be shorter or longer than ours.
phi_options Completed(const phi_options* given) {
  if (given->struct_size < offsetof(phi_options, allocator_is_stream_ordered))
    Reject("'struct_size' is ", given->struct_size,
           "; start the options from phi_default_options()");
  phi_options options = Defaults();
  std::memcpy(&options, given, std::min(given->struct_size, sizeof(options)));
  return options;
}

ContextOptions OptionsOf(const phi_options& given) {
  ContextOptions options{
      .cuda_device = given.cuda_device,
      .stream = given.stream,
      .threads = given.threads,
      .deterministic = given.deterministic,
      .strict = given.strict,
      .allow_tf32 = given.allow_tf32,
      .promotion = given.full_promotion ? PromotionPolicy::kFull : PromotionPolicy::kPaddle,
      .mixed_precision = {EnumOf(given.precision_level, PrecisionLevel::kO2, "precision_level"),
                          DTypeOf(given.precision_dtype, "precision_dtype")},
      .workspace_limit = given.workspace_limit,
      .cache_capacity = given.cache_capacity,
      .tuning = given.tuning};
  if (given.allocate != nullptr || given.deallocate != nullptr)
    options.allocator = std::make_shared<CallbackAllocator>(given);
  if (given.parallel_for != nullptr) {
    options.parallel_for = [given](int count, const Task& task) {
      given.parallel_for(given.user, count, RunTask, const_cast<Task*>(&task));
    };
  }
  if (given.trace != nullptr) {
    options.trace = [given](const TraceEvent& event) {
      given.trace(given.user, std::string(event.problem).c_str(),
                  std::string(event.kernel).c_str());
    };
  }
  if (given.tuning_table != nullptr) options.tuning_table = given.tuning_table->table;
  if (given.force_kernel != nullptr) options.force_kernel = given.force_kernel;
  return options;
}

}  // namespace
}  // namespace phi::inline v1::capi

using namespace phi::capi;

void phi_options_init(phi_options* options, std::size_t struct_size) {
  if (options == nullptr) return;
  phi_options defaults = Defaults();
  defaults.struct_size = struct_size;
  std::memset(options, 0, struct_size);
  std::memcpy(options, &defaults, std::min(struct_size, sizeof(defaults)));
}

phi_status phi_context_create(const phi_options* options, phi_context** context) {
  return Guarded([&] {
    NonNull(context, "context");
    *context = new phi_context{
        phi::Context(options != nullptr ? OptionsOf(Completed(options)) : phi::ContextOptions())};
  });
}

void phi_context_destroy(phi_context* context) { delete context; }

phi_status phi_context_set_stream(phi_context* context, void* stream) {
  return Guarded([&] { ContextOf(context).set_stream(stream); });
}

phi_status phi_context_synchronize(phi_context* context) {
  return Guarded([&] { ContextOf(context).Synchronize(); });
}

phi_status phi_tuning_table_create(phi_tuning_table** table) {
  return Guarded([&] {
    NonNull(table, "table");
    *table = new phi_tuning_table;
  });
}

void phi_tuning_table_destroy(phi_tuning_table* table) { delete table; }

phi_status phi_tuning_table_load(phi_tuning_table* table, const char* file) {
  return Guarded([&] { NonNull(table, "table")->table->Load(NonNull(file, "file")); });
}

phi_status phi_tuning_table_save(const phi_tuning_table* table, const char* file) {
  return Guarded([&] { NonNull(table, "table")->table->Save(NonNull(file, "file")); });
}
