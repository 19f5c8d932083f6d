#include "phi/core/context.h"

#include <cfenv>

#include "phi/core/arithmetic.h"
#include "phi/core/context_state.h"
#include "phi/core/cpu_features.h"
#include "phi/core/cuda/cuda.h"
#include "phi/core/memory.h"
#include "phi/core/processors.h"
#include "phi/core/text.h"

namespace phi::inline v1 {
namespace {

ContextOptions Resolved(ContextOptions options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    Reject("threads must be from 0 to ", kMaxThreads, ", got ", options.threads);
  }
  if (options.cuda_device < 0) Reject("cuda_device must be 0 or more, got ", options.cuda_device);
  if (!IsHalf(options.mixed_precision.dtype)) {
    Reject("the mixed-precision dtype must be float16 or bfloat16, got ",
           options.mixed_precision.dtype);
  }
  if (options.threads == 0) options.threads = std::min(UsableProcessorCount(), kMaxThreads);
  if (!options.allocator) options.allocator = MakeDefaultAllocator();
  options.max_isa = BestIsaWithin(options.max_isa);
  return options;
}

// For a scope: the rounding direction, and whether subnormals are flushed to zero.
class FloatModeGuard {
 public:
  explicit FloatModeGuard(const femode_t& mode) {
    fegetmode(&previous_);
    fesetmode(&mode);
  }
  ~FloatModeGuard() { fesetmode(&previous_); }
  FloatModeGuard(const FloatModeGuard&) = delete;
  FloatModeGuard& operator=(const FloatModeGuard&) = delete;

 private:
  femode_t previous_;
};

}  // namespace

Context::State::State(ContextOptions given)
    : shares_threads(given.threads == 0),
      options(Resolved(std::move(given))),
      plans(options.cache_capacity),
      workspaces(options.allocator) {}

ThreadPool& Context::State::Threads() {
  if (!thread_pool || thread_pool->is_inherited()) {
    const int workers = options.threads - 1;
    thread_pool =
        shares_threads ? ThreadPool::Shared(workers) : std::make_shared<ThreadPool>(workers);
  }
  return *thread_pool;
}

void Context::State::RequireServes(Device device) const {
  if (device.is_cuda() && device.index != options.cuda_device) {
    Reject("the tensors are on ", device, ", but the context's cuda_device is ",
           options.cuda_device);
  }
}

Context::Context(ContextOptions options) : state_(std::make_unique<State>(std::move(options))) {}

Context::~Context() = default;

const ContextOptions& Context::options() const { return state_->options; }
Stream Context::stream() const { return state_->options.stream; }
void Context::set_stream(Stream stream) { state_->options.stream = stream; }
std::size_t Context::cached_plan_count() const { return state_->plans.size(); }

Tensor Context::Allocate(const TensorMeta& meta) {
  if (!meta.is_tensor()) Reject("cannot allocate '", meta, "'");
  state_->RequireServes(meta.device);
  Tensor tensor;
  tensor.meta_ = Validated(meta);
  if (const ByteRange range = ByteRangeOf(tensor.meta_); range.size() > 0) {
    tensor.owner_ = AllocateShared(options().allocator, range.size(), meta.device, stream());
    tensor.data_ = Advance(tensor.owner_.get(), -range.begin);
  }
  return tensor;
}

Tensor Context::CopyTo(Device device, const Tensor& tensor) {
  state_->RequireServes(tensor.device());
  TensorMeta meta = tensor.meta();
  meta.device = device;
  Tensor copy = Allocate(meta);
  const ByteRange range = ByteRangeOf(meta);
  if (range.size() == 0) return copy;
  const std::byte* from = Advance(tensor.data<const void>(), range.begin);
  std::byte* to = Advance(copy.data(), range.begin);
  if (device.is_cuda() || tensor.device().is_cuda()) {
    const cuda::DeviceGuard guard(Device::Cuda(options().cuda_device));
    cuda::Copy(to, from, range.size(), stream());
    if (!device.is_cuda()) cuda::Synchronize(stream());
  } else {
    std::copy_n(from, range.size(), to);
  }
  return copy;
}

void Context::Synchronize() {
  if (CudaDeviceCount() == 0) return;
  const cuda::DeviceGuard guard(Device::Cuda(options().cuda_device));
  cuda::Synchronize(stream());
}

void Context::RunTasks(int count, const std::function<void(int)>& task) {
  if (count <= 1 || options().threads == 1) {
    for (int i = 0; i < count; ++i) task(i);
    return;
  }
  struct {
    femode_t float_mode;
    std::atomic_flag has_failed;
    std::exception_ptr exception;
  } run;
  fegetmode(&run.float_mode);
  // No pool expects an exception.
  const std::function<void(int)> guarded = [&task, &run](int index) {
    const FloatModeGuard as_the_caller(run.float_mode);
    try {
      task(index);
    } catch (...) {
      if (!run.has_failed.test_and_set()) run.exception = std::current_exception();
    }
  };
  if (options().parallel_for) {
    options().parallel_for(count, guarded);
  } else {
    state_->Threads().Run(count, guarded);
  }
  if (run.exception) std::rethrow_exception(run.exception);
}

}  // namespace phi::inline v1
