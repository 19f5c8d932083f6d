// Living with Python's lock, and with the interpreter's exit.
//
// Once the interpreter is finalizing, it unwinds any other thread that asks for the lock, which
// aborts the process if C++ is on that thread's stack. So just before then, the calls of daemon
// threads are stopped for good.
#pragma once

#include "python/dlpack.h"

namespace phi::python {

/// Spans a call from Python that may give up the lock, or run Python code.
class CallScope {
 public:
  CallScope();
  ~CallScope();
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
};

/// Gives up the lock for a part of a CallScope.
class Unlocked {
 public:
  Unlocked() : state_(PyEval_SaveThread()) {}
  ~Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

 private:
  PyThreadState* state_;
};

/// A reference that any thread may drop, without the lock.
std::shared_ptr<const void> ShareAcrossThreads(nb::object object);

void WatchInterpreterExit();

}  // namespace phi::python
