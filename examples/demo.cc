// Finds the edges of a drawn image with a convolution, a bias and an activation.
#include <chrono>
#include <cmath>
#include <cstdio>
#include <vector>

#include "phi/phi.h"

namespace {

constexpr std::int64_t kSize = 512;

// A bright disc on a dark ground, as [1, 1, height, width].
std::vector<float> DrawDisc() {
  std::vector<float> pixels;
  for (std::int64_t y = 0; y < kSize; ++y) {
    for (std::int64_t x = 0; x < kSize; ++x)
      pixels.push_back(std::hypot(x - kSize / 2, y - kSize / 2) < 200 ? 1 : 0);
  }
  return pixels;
}

// Plans one op, runs it, and reports what it did.
phi::Tensor Run(phi::Context& context, const char* op, phi::List<phi::Input> inputs,
                phi::List<phi::Attribute> attributes = {}) {
  constexpr int kRuns = 100;
  const phi::Plan plan(context, phi::SignatureOf(op, inputs, attributes));
  phi::Tensor out;
  plan.Run(context, inputs, {&out});
  context.Synchronize();
  const auto start = std::chrono::steady_clock::now();
  for (int run = 0; run < kRuns; ++run) plan.Run(context, inputs, {&out});
  context.Synchronize();
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  std::printf("%-21s -> %s  %7.1f us  %s\n", op, ToString(out.meta()).c_str(), time.count() / kRuns,
              plan.kernel().c_str());
  return out;
}

// One character for each block of pixels: '#' where any channel fired.
void Sketch(const phi::Tensor& edges) {
  constexpr std::int64_t kRows = 16;
  constexpr std::int64_t kColumns = 32;
  std::vector<std::string> rows(kRows, std::string(kColumns, '.'));
  for (std::int64_t i = 0; i < edges.numel(); ++i) {
    if (edges.data<float>()[i] > 0)
      rows[i / kSize % kSize * kRows / kSize][i % kSize * kColumns / kSize] = '#';
  }
  for (const std::string& row : rows) std::puts(row.c_str());
}

}  // namespace

int main() try {
  const phi::Device device = phi::CudaDeviceCount() > 0 ? phi::Device::Cuda() : phi::Device::Cpu();
  phi::Context context;
  const auto upload = [&](std::vector<float> values, const phi::Dims& shape) {
    return context.CopyTo(device, phi::Tensor(values.data(), {phi::DType::kFloat32, shape}));
  };
  const phi::Tensor image = upload(DrawDisc(), {1, 1, kSize, kSize});
  const phi::Tensor filter =
      upload({0, -1, 0, -1, 4, -1, 0, -1, 0, 0, 1, 0, 1, -4, 1, 0, 1, 0}, {2, 1, 3, 3});
  const phi::Tensor bias = upload({-0.5, -0.5}, {2});
  std::printf("image: %s on %s\n", ToString(image.meta()).c_str(), ToString(device).c_str());

  const phi::Tensor sums = Run(context, "conv2d", {image, filter}, {{"paddings", 1}});
  Run(context, "relu", {Run(context, "add", {sums, bias}, {{"axis", 1}})});
  const phi::Tensor edges =
      Run(context, "fused_conv2d_add_act", {image, filter, bias}, {{"paddings", 1}});
  Sketch(context.CopyTo(phi::Device::Cpu(), edges));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
