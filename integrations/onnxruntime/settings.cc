#include "integrations/onnxruntime/settings.h"

#include <charconv>

namespace phi::ort {
namespace {

[[noreturn]] void RejectOption(std::string_view name, std::string_view expected,
                               std::string_view value) {
  throw InvalidArgumentError(std::string(name) + " must be " + std::string(expected) + ", got '" +
                             std::string(value) + "'");
}

}  // namespace

Settings::Settings(const abi::SessionOptions* session) {
  // The runtime keeps a provider's options among the session's, after its name.
  constexpr std::string_view kPrefix = "ep.phiexecutionprovider.";
  const std::shared_ptr<abi::Pairs> entries(abi::Get(abi::kGetSessionOptionsConfigEntries, session),
                                            abi::kReleaseKeyValuePairs);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  std::size_t count = 0;
  abi::kGetKeyValuePairs(entries.get(), &keys, &values, &count);
  for (std::size_t i = 0; i < count; ++i) {
    if (const std::string_view key = keys[i]; key.starts_with(kPrefix))
      Set(key.substr(kPrefix.size()), values[i]);
  }
  idle_.push_back(Take());  // It refuses bad options now, and not in the first run.
}

void Settings::Set(std::string_view name, std::string_view value) {
  if (name == "device") {
    device_ = ParseDevice(value);
    if (device_.is_cuda() && device_.index >= CudaDeviceCount())
      throw DeviceError("there is no GPU " + ToString(device_) + "; CUDA finds " +
                        std::to_string(CudaDeviceCount()));
    options_.cuda_device = device_.index;
  } else if (name == "threads") {
    const auto [end, error] = std::from_chars(value.begin(), value.end(), options_.threads);
    if (error != std::errc() || end != value.end()) RejectOption(name, "a whole number", value);
  } else if (name == "precision") {
    if (value == "float16" || value == "bfloat16") {
      options_.mixed_precision = {PrecisionLevel::kO2, ParseDType(value)};
    } else if (value != "float32" && value != "tf32") {
      RejectOption(name, "float32, tf32, float16 or bfloat16", value);
    }
    options_.allow_tf32 = value == "tf32";
  } else if (name == "list_steps") {
    if (value != "0" && value != "1") RejectOption(name, "0 or 1", value);
    lists_steps_ = value == "1";
  } else {
    RejectOption("an option of the provider", "device, threads, precision or list_steps", name);
  }
}

std::unique_ptr<Context> Settings::Take() {
  const std::scoped_lock lock(mutex_);
  if (idle_.empty()) return std::make_unique<Context>(options_);
  std::unique_ptr<Context> context = std::move(idle_.back());
  idle_.pop_back();
  return context;
}

}  // namespace phi::ort
