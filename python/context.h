#pragma once

#include <mutex>

#include "python/dlpack.h"

namespace phi::python {

/// Calls release the interpreter's lock, so Python threads take turns on a context.
struct SharedContext {
  explicit SharedContext(ContextOptions options) : context(std::move(options)) {}

  template <class Body>
  auto Use(const Body& body) {
    const nb::gil_scoped_release release;
    const std::lock_guard lock(mutex);
    return body(context);
  }

  Context context;
  std::mutex mutex;
};

/// This thread's context for calls that name none.
SharedContext& DefaultContext(Device device);

void BindContext(nb::module_& module);

}  // namespace phi::python
