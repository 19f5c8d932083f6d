// Faults that other kernel libraries have had, with the right values: tests/data/cases.txt.
#include <fstream>

#include "tests/support/target.h"

namespace phi::testing {
namespace {

struct Case {
  Signature signature;
  /// The two inputs and the output.
  std::vector<Array> arrays;
};

std::vector<Case> ReadCases() {
  std::vector<Case> cases;
  std::ifstream file("tests/data/cases.txt");
  for (std::string line; std::getline(file, line);) {
    if (line.empty() || line[0] == '#') continue;
    if (line[0] != '=') {
      cases.push_back({ParseProblem(line), {}});
      continue;
    }
    auto& [signature, arrays] = cases.back();
    const std::size_t index = arrays.size();
    const TensorMeta meta =
        index < 2 ? signature.inputs[index] : signature.outputs[0].value_or(TensorMeta{});
    Array& array = arrays.emplace_back(Array{meta.shape, {}});
    std::istringstream words(line.substr(1));
    for (std::string word; words >> word;)
      array.values.push_back(Rounded(std::stold(word), meta.dtype));
  }
  return cases;
}

// Each of the `groups` parts of `dim` is followed by more copies of itself, or by zeros.
Array Widened(const Array& array, int dim, std::int64_t groups, std::int64_t copies,
              bool with_zeros) {
  Array wide{array.shape, {}};
  wide.shape[dim] *= copies;
  const std::int64_t part = RowMajorStrides(array.shape)[dim] * array.shape[dim] / groups;
  for (auto start = array.values.begin(); start != array.values.end(); start += part) {
    for (std::int64_t copy = 0; copy < copies; ++copy) {
      wide.values.insert(wide.values.end(), start, start + part);
      if (with_zeros && copy > 0) std::fill(wide.values.end() - part, wide.values.end(), 0);
    }
  }
  return wide;
}

class Cases : public TargetTest {
 protected:
  void Check(const Case& given) {
    const Signature& signature = given.signature;
    const std::vector<Array>& arrays = given.arrays;
    std::vector<Attribute> attributes;
    for (const auto& [name, value] : signature.attributes) attributes.push_back({name, value});
    ContextOptions options = Options();
    options.strict = true;
    Context strict(options);
    const DType dtype = signature.outputs[0].value_or(TensorMeta{}).dtype;
    const auto upload = [&](int i, Layout layout) {
      return Upload(signature.inputs[i].dtype, arrays[i], layout);
    };
    for (const Layout order : {Layout::kRowMajor, Layout::kChannelsLast}) {
      Buffer like(context_, device(), dtype, arrays[2].shape, order);
      for (const std::string& candidate : AcceptingCandidates(
               strict, SignatureOf(signature.op, {upload(0, order), upload(1, order)}, attributes,
                                   {&like.tensor()}))) {
        options.force_kernel = candidate;
        Context context(options);
        // The misaligned call finds the aligned one's plan in the cache.
        for (const Layout layout :
             {order,
              order == Layout::kRowMajor ? Layout::kMisaligned : Layout::kMisalignedChannelsLast}) {
          Buffer out(context_, device(), dtype, arrays[2].shape, layout);
          Call(context, signature.op, {upload(0, layout), upload(1, layout)}, attributes,
               {&out.tensor()});
          const double ulps = signature.op == "elementwise_pow" ? 4 : 0;
          EXPECT_TRUE(Near(out.Read(), arrays[2], {ulps * Epsilon(dtype)}))
              << candidate << ": " << ToString(signature);
        }
        EXPECT_EQ(context.cached_plan_count(), 1);
      }
    }
  }
};

TEST_P(Cases, GiveTheExactResult) {
  const std::vector<Case> cases = ReadCases();
  ASSERT_EQ(cases.size(), 43);
  for (const Case& each : cases) Check(each);
}

TEST_P(Cases, ConvolutionsHoldWithSixtyFourTimesTheChannels) {
  constexpr std::int64_t kCopies = 64;
  for (Case& each : ReadCases()) {
    auto& [signature, arrays] = each;
    if (signature.op.find("conv") == std::string::npos) continue;
    const std::int64_t groups = signature.attributes.at("groups").integer();
    const int channel_dim =
        signature.attributes.at("data_format").name() == "NHWC" ? arrays[0].shape.size() - 1 : 1;
    arrays[0] = Widened(arrays[0], channel_dim, groups, kCopies, true);
    arrays[1] = Widened(Widened(arrays[1], 0, groups, kCopies, false), 1, 1, kCopies, false);
    arrays[2] = Widened(arrays[2], channel_dim, groups, kCopies, false);
    Check(each);
  }
}

PHI_TEST_ON_ALL_TARGETS(Cases);

}  // namespace
}  // namespace phi::testing
