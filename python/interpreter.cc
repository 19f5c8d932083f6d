#include "python/interpreter.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace phi::python {
namespace {

using namespace std::chrono_literals;

std::atomic<bool> is_closed = false;
std::atomic<int> threads_in_calls = 0;
thread_local int call_depth = 0;
thread_local bool runs_exit_handlers = false;

// Without the lock.
void StopIfClosed() {
  if (!is_closed || runs_exit_handlers) return;
  --threads_in_calls;
  for (;;) std::this_thread::sleep_for(1h);
}

void Close() {
  if (!runs_exit_handlers) return;  // The handlers were cleared, as in a child of multiprocessing.
  is_closed = true;
  // A longer call is left running. It will not ask for the lock again.
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  const nb::gil_scoped_release release;
  while (threads_in_calls > 0 && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(1ms);
}

// References that were dropped without the lock.
struct Orphan {
  PyObject* object;
  Orphan* next;
};
std::atomic<Orphan*> orphans = nullptr;

int ReleaseOrphans(void* /*unused*/ = nullptr) {
  for (Orphan* next = orphans.exchange(nullptr); next != nullptr;) {
    const std::unique_ptr<Orphan> orphan(std::exchange(next, next->next));
    Py_DECREF(orphan->object);
  }
  return 0;
}

}  // namespace

CallScope::CallScope() {
  if (call_depth++ == 0) ++threads_in_calls;
  if (is_closed) const Unlocked stops_here;
  if (orphans.load(std::memory_order_relaxed) != nullptr) ReleaseOrphans();
}

CallScope::~CallScope() {
  if (--call_depth == 0) --threads_in_calls;
}

Unlocked::~Unlocked() {
  StopIfClosed();
  PyEval_RestoreThread(state_);
}

std::shared_ptr<const void> ShareAcrossThreads(nb::object object) {
  return std::shared_ptr<Orphan>(new Orphan{object.release().ptr(), nullptr}, [](Orphan* orphan) {
    Orphan* first = orphans;
    do orphan->next = first;
    while (!orphans.compare_exchange_weak(first, orphan));
    // Counted as a call, so that the interpreter does not go away in between.
    ++threads_in_calls;
    if (first == nullptr && !is_closed) Py_AddPendingCall(ReleaseOrphans, nullptr);
    --threads_in_calls;
  });
}

void WatchInterpreterExit() {
  // A handler's arguments are released after the last handler has run, and those that were
  // registered earlier may still need their threads.
  const nb::capsule closer(&is_closed, [](void* /*unused*/) noexcept { Close(); });
  nb::module_::import_("atexit").attr("register")(
      nb::cpp_function([](nb::handle /*closer*/) { runs_exit_handlers = true; }), closer);
  pthread_atfork(nullptr, nullptr, [] { threads_in_calls = call_depth > 0 ? 1 : 0; });
  nb::set_leak_warnings(false);  // A stopped thread keeps its arguments.
}

}  // namespace phi::python
