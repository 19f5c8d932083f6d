// A session's provider options, and the contexts that its runs take turns on.
#pragma once

#include <mutex>
#include <vector>

#include "integrations/onnxruntime/abi.h"
#include "phi/phi.h"

namespace phi::ort {

class Settings {
 public:
  explicit Settings(const abi::SessionOptions* session);

  Device device() const { return device_; }
  /// Whether each run also times its steps, and prints them.
  bool lists_steps() const { return lists_steps_; }

  /// Calls `body` with a context that no other thread has meanwhile.
  template <class Body>
  void WithContext(const Body& body) {
    std::unique_ptr<Context> context = Take();
    body(*context);
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(context));
  }

 private:
  void Set(std::string_view name, std::string_view value);
  std::unique_ptr<Context> Take();

  Device device_;
  bool lists_steps_ = false;
  ContextOptions options_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Context>> idle_;
};

}  // namespace phi::ort
