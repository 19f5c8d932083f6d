#include "python/openmp.h"

#include <dlfcn.h>

namespace phi::python {
namespace {

template <class Function>
Function* Find(const char* name) {
  void* const symbol = dlsym(RTLD_DEFAULT, name);
  if (symbol == nullptr)
    throw NotFoundError(
        "openmp=True needs an OpenMP runtime, and none is loaded; import torch first");
  return reinterpret_cast<Function*>(symbol);
}

// GCC's entry points, which LLVM's and Intel's runtimes have too.
struct Runtime {
  using Parallel = void(void (*body)(void*), void* data, unsigned threads, unsigned flags);

  Parallel* parallel = Find<Parallel>("GOMP_parallel");
  int (*thread)() = Find<int()>("omp_get_thread_num");
  int (*team_size)() = Find<int()>("omp_get_num_threads");
};

}  // namespace

ParallelFor OpenMpThreads(int threads) {
  return [threads, runtime = Runtime()](int count, const std::function<void(int)>& task) {
    auto body = [&] {
      for (int i = runtime.thread(), step = runtime.team_size(); i < count; i += step) task(i);
    };
    // Always the whole team, since a smaller one makes the runtime end the other threads.
    runtime.parallel([](void* data) { (*static_cast<decltype(body)*>(data))(); }, &body, threads,
                     0);
  };
}

}  // namespace phi::python
