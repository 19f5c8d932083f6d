#include "tests/fuzz/target.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <stdexcept>

#include "tests/support/allocators.h"
#include "tests/support/sample_problems.h"
#include "tools/operands.h"

namespace phi::testing {
namespace {

class Choices {
 public:
  explicit Choices(std::span<const std::uint8_t> bytes) : bytes_(bytes) {}

  bool empty() const { return bytes_.empty(); }
  std::string Rest() const { return {bytes_.begin(), bytes_.end()}; }

  int Below(std::size_t count) {
    if (bytes_.empty() || count == 0) return 0;
    const std::uint8_t byte = bytes_.front();
    bytes_ = bytes_.subspan(1);
    return static_cast<int>(byte % count);
  }

  /// Mostly small, and otherwise beside a power of two.
  std::int64_t Integer() {
    const int kind = Below(8);
    if (kind < 5) return Below(kind < 3 ? 6 : 70);
    const std::uint64_t near = (std::uint64_t{1} << Below(64)) + Below(3) - 1;
    return static_cast<std::int64_t>(kind == 7 ? 0 - near : near);
  }

  Dims Integers() {
    Dims dims;
    for (int count = Below(7); count > 0; --count) dims.push_back(Integer());
    return dims;
  }

 private:
  std::span<const std::uint8_t> bytes_;
};

AttributeValue ValueFor(AttributeType type, Choices& choices) {
  static constexpr std::array kNames = {"SAME",    "VALID",     "NHWC", "gelu",
                                        "float16", "complex64", "x"};
  static constexpr std::array kReals = {0.0,        0.5, -3.0, 1e300, 1e-320, double{INFINITY},
                                        double{NAN}};
  if (choices.Below(16) == 1) type = static_cast<AttributeType>(choices.Below(8));
  if (type == AttributeType::kBool) return choices.Below(2) == 1;
  if (type == AttributeType::kName) return kNames[choices.Below(kNames.size())];
  if (type == AttributeType::kRealList)
    return std::vector(choices.Below(30), kReals[choices.Below(kReals.size())]);
  if (type == AttributeType::kIntegerList) return std::vector(choices.Below(30), choices.Integer());
  if (type == AttributeType::kList && choices.Below(2) == 1) return choices.Integers();
  if ((type == AttributeType::kReal || type == AttributeType::kNumber) && choices.Below(2) == 1)
    return kReals[choices.Below(kReals.size())];
  return choices.Integer();
}

void Mutate(Signature& signature, Choices& choices) {
  const std::vector<AttributeDef>& defs = GlobalRegistry().FindOp(signature.op).attributes;
  TensorMeta& input = signature.inputs[choices.Below(signature.inputs.size())];
  const int kind = choices.Below(16);
  if (kind < 5 && !defs.empty()) {
    const AttributeDef& def = defs[choices.Below(defs.size())];
    signature.attributes[def.name] = ValueFor(def.type, choices);
  } else if (kind < 10 && input.rank() > 0) {
    // The same size everywhere, which keeps the operands in agreement.
    const std::int64_t old = input.shape[choices.Below(input.rank())];
    const std::int64_t size = choices.Integer();
    for (TensorMeta& each : signature.inputs) std::ranges::replace(each.shape, old, size);
  } else if (kind == 10) {
    const DType dtype = kAllDTypes[choices.Below(kAllDTypes.size())];
    for (TensorMeta& each : signature.inputs)
      each.dtype = &each == &input || choices.Below(4) > 0 ? dtype : each.dtype;
  } else if (kind == 11) {
    input.strides = input.shape;
    for (std::int64_t& stride : input.strides) stride = choices.Integer();
  } else if (kind == 12) {
    input.shape = choices.Integers();
  } else if (kind == 13) {
    input = choices.Below(2) == 0
                ? TensorMeta::Absent()
                : TensorMeta::HostScalar(Scalar(choices.Below(2) == 0 ? Scalar(1) : 1.0).dtype());
  } else if (kind == 14 && input.rank() > 0) {
    input.shape[choices.Below(input.rank())] = choices.Integer();
  } else {
    signature.outputs.push_back(choices.Below(2) == 0 ? std::optional(TensorMeta::Absent())
                                                      : std::nullopt);
  }
}

// A valid call may take as long as it likes, so only small ones run.
bool IsSmall(const Plan& plan) {
  std::vector<double> sizes = {1, 1};
  for (const auto* metas : {&plan.signature().inputs, &plan.outputs()}) {
    for (const TensorMeta& meta : *metas)
      sizes.push_back(static_cast<double>(NumElements(meta.shape)));
  }
  std::ranges::sort(sizes, std::greater());
  return sizes[0] < 1e5 && sizes[0] * sizes[1] < 1e9;
}

void PlanAndCall(const Signature& signature, Choices& choices) {
  const auto allocator = std::make_shared<WatchedAllocator>();
  allocator->largest_allowed = 32 << 20;
  Context context({.allocator = allocator,
                   .threads = 1 + choices.Below(3),
                   .parallel_for =
                       [](int count, const std::function<void(int)>& task) {
                         for (int i = 0; i < count; ++i) task(i);
                       },
                   .max_isa = static_cast<Isa>(choices.Below(3))});
  const Plan plan(context, signature);
  Explain(context, signature);
  if (!IsSmall(plan)) return;
  tools::Operands operands(context, plan);
  Call(context, signature.op, operands.Inputs(plan), AsArguments(signature.attributes),
       operands.Outputs());
  if (ToString(InferMeta(ParseProblem(ToString(signature)))[0]) != ToString(plan.outputs()[0]))
    throw std::logic_error("the problem string does not read back: " + ToString(signature));
}

void LoadTuningFile(Choices& choices) {
  static const std::string kFile = "/proc/self/fd/" + std::to_string(memfd_create("tuning", 0));
  // With a right checksum, the bytes get as far as the entries.
  const bool adds_checksum = choices.Below(2) == 1;
  std::string text = choices.Rest();
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : text) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  std::ofstream(kFile) << text << (adds_checksum ? "end " + std::to_string(hash) + "\n" : "");
  const auto table = std::make_shared<TuningTable>();
  table->Load(kFile);
  Context context({.threads = 1, .max_isa = Isa::kBaseline, .tuning_table = table});
  Explain(context, ParseProblem("conv2d input=float32[1,8,9,9] filter=float32[8,8,3,3]"));
}

}  // namespace

bool Fuzz(std::span<const std::uint8_t> bytes) try {
  static const std::vector<Signature> kSamples = SampleProblems(Device::Cpu());
  Choices choices(bytes);
  const auto kind = static_cast<FuzzKind>(choices.Below(static_cast<int>(FuzzKind::kCount)));
  if (kind == FuzzKind::kTuningFile) {
    LoadTuningFile(choices);
  } else if (kind == FuzzKind::kProblemString) {
    PlanAndCall(ParseProblem(choices.Rest()), choices);
  } else {
    const int high = choices.Below(256);
    Signature signature = kSamples[(high * 256 + choices.Below(256)) % kSamples.size()];
    for (int changes = choices.Below(6); changes >= 0; --changes) Mutate(signature, choices);
    if (std::getenv("PHI_TEST_TRACE") != nullptr)
      std::fprintf(stderr, "%s\n", ToString(signature).c_str());
    PlanAndCall(signature, choices);
  }
  return true;
} catch (const Error&) {
  return false;
}

}  // namespace phi::testing

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  phi::testing::Fuzz({data, size});
  return 0;
}
