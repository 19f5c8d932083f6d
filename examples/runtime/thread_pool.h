#pragma once

#include <atomic>
#include <barrier>
#include <functional>
#include <thread>
#include <vector>

namespace runtime {

class ThreadPool {
 public:
  /// The caller of Run is one of the threads.
  explicit ThreadPool(int threads) : meeting_(threads) {
    for (int i = 1; i < threads; ++i) {
      workers_.emplace_back([this] {
        for (meeting_.arrive_and_wait(); task_ != nullptr; meeting_.arrive_and_wait()) Work();
      });
    }
  }

  ~ThreadPool() {
    task_ = nullptr;
    meeting_.arrive_and_wait();
  }

  void Run(int count, const std::function<void(int)>& task) {
    task_ = &task;
    unclaimed_ = count;
    meeting_.arrive_and_wait();
    Work();
  }

 private:
  void Work() {
    for (int index = --unclaimed_; index >= 0; index = --unclaimed_) (*task_)(index);
    meeting_.arrive_and_wait();
  }

  const std::function<void(int)>* task_ = nullptr;
  std::atomic<int> unclaimed_ = 0;
  std::barrier<> meeting_;
  std::vector<std::jthread> workers_;
};

}  // namespace runtime
