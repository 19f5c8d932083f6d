// A library that is loaded on first use, so that a program that never needs it does not pay for it.
#pragma once

#include <dlfcn.h>

#include "phi/core/text.h"

namespace phi::inline v1::gpu {

class SharedLibrary {
 public:
  /// The copy that the process already has, or else the one that the loader finds. It stays loaded.
  explicit SharedLibrary(const std::string& file)
      : file_(file), handle_(dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) failure_ = StrCat(file, " did not load: ", dlerror());
  }

  template <class Function>
  void Find(Function*& function, const char* name) {
    if (handle_ == nullptr) return;
    function = reinterpret_cast<Function*>(dlsym(handle_, name));
    if (function == nullptr) failure_ = StrCat(file_, " lacks ", name);
  }

  /// Why it cannot be used; empty if it can.
  const std::string& failure() const { return failure_; }

 private:
  std::string file_;
  void* handle_;
  std::string failure_;
};

}  // namespace phi::inline v1::gpu
