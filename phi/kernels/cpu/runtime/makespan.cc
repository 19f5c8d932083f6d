#include "phi/kernels/cpu/runtime/makespan.h"

#include <numeric>
#include <queue>
#include <tuple>
#include <vector>

#include "phi/kernels/cpu/runtime/parallel.h"

namespace phi::inline v1::cpu {

double Makespan(std::span<const double> costs, int tasks) {
  // When a task is next free, the task, and how many queues it has found empty.
  using Turn = std::tuple<double, int, int>;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
  std::vector<Range> queues(tasks);
  for (int task = 0; task < tasks; ++task) {
    queues[task] = Share(std::ssize(costs), tasks, task);
    turns.emplace(0, task, 0);
  }
  double end = 0;
  for (std::size_t left = costs.size(); left > 0; --left) {
    auto [time, task, empty] = turns.top();
    turns.pop();
    Range* queue = &queues[(task + empty) % tasks];
    while (queue->begin == queue->end) queue = &queues[(task + ++empty) % tasks];
    time += costs[empty == 0 ? queue->begin++ : --queue->end];
    end = std::max(end, time);
    turns.emplace(time, task, empty);
  }
  return end;
}

double Imbalance(std::span<const double> costs, int tasks) {
  return Makespan(costs, tasks) * tasks / std::reduce(costs.begin(), costs.end());
}

}  // namespace phi::inline v1::cpu
