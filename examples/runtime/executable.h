#pragma once

#include <span>

#include "graph.h"

namespace runtime {

/// A graph with its memory, and with its weights in place and packed.
class Executable {
 public:
  Executable(phi::Context& context, const Graph& graph);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  void SetInput(std::vector<float> elements) { Fill(tensors_.front(), std::move(elements)); }
  /// Allocates nothing, and does not wait for a GPU.
  void Run() const;
  const phi::Tensor& output() const { return tensors_.back(); }

 private:
  struct Step {
    phi::Plan plan;
    std::vector<phi::Input> inputs;
    phi::Tensor* output;
  };

  void Fill(phi::Tensor& tensor, std::vector<float> elements);

  phi::Context& context_;
  phi::Tensor memory_;
  std::span<std::byte> workspace_;
  std::vector<phi::Tensor> tensors_;
  std::vector<Step> steps_;
};

}  // namespace runtime
