#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "phi/core/attributes.h"
#include "phi/core/list.h"
#include "phi/core/policy.h"
#include "phi/core/tensor_meta.h"

namespace phi::inline v1 {

/// The most inputs, and the most outputs, that a call can have, counting each tensor of a list.
inline constexpr int kMaxOperands = 1024;

enum class InputRole : std::uint8_t {
  /// Takes part in mixed precision and promotion, which give the op's dtype.
  kData,
  /// Is cast to the op's dtype: an incoming gradient, or a saved output.
  kFollower,
  /// Keeps its dtype, as a condition does.
  kFixed,
  /// Floats that keep more precision than the data. They are cast to float32, or to float64 if that
  /// is the op's dtype.
  kScale,
};

struct InputDef {
  std::string name;
  InputRole role = InputRole::kData;
  bool optional = false;
  /// It stands for one or more operands, named `name[0]` and so on. An op has at most one such
  /// input, and then a call gives a place to each of its other inputs.
  bool is_list = false;
  /// Not every value is valid, as for indices, so tuning and tests fill it with zeros.
  bool needs_valid_values = false;
};

struct OutputDef {
  std::string name;
  /// The input that this is the gradient of, and whose own dtype it comes back in.
  std::optional<int> gradient_of = {};
  /// An input that this output may be, even though the op is not elementwise.
  std::optional<int> in_place_of = {};
  /// Only the last output may be a list. It has the tensors that infer_meta gives after the others,
  /// and if it refers to a list, each refers to the input in its own place.
  bool is_list = false;
};

enum class AttributeType : std::uint8_t {
  kBool,
  kInteger,
  kReal,
  kNumber,
  kName,
  /// Up to kMaxRank integers, read by AttributeValue::list.
  kList,
  /// Lists of any length, read by AttributeValue::integers and AttributeValue::reals.
  kIntegerList,
  kRealList,
};

struct AttributeDef {
  std::string name;
  AttributeType type;
  AttributeValue default_value;
};

/// How an op treats data inputs of different dtypes.
enum class Promotion : std::uint8_t {
  /// Tensors must share a dtype.
  kNone,
  /// By the table.
  kTable,
  /// By the table, and no policy refuses a pair that has a 0-D tensor.
  kTableAdmittingZeroDim,
  /// As that, and a 0-D tensor yields to a larger one of its kind.
  kTableAndZeroDim,
};

/// The layouts that an op's kernels take. Any other operand goes through a copy.
enum class OperandLayout : std::uint8_t {
  kAny,
  /// Inputs are packed, in any order of dims. Outputs lie as `infer_meta` says.
  kDense,
  /// The same, with row-major inputs.
  kRowMajor,
  /// The same, but inputs of the first data input's rank have their channels innermost if it does.
  /// Those are dim 1, or the last dim if the op's `data_format` says so.
  kImages,
  /// The same, but the first input may be some of a wider channels-last image's channels.
  kImagesOrSlice,
};

/// Gives each output's shape, dtype and strides, from inputs that are already promoted and
/// attributes that are complete. Throws InvalidArgumentError. It must accept unknown dims.
using InferMetaFunction =
    std::function<std::vector<TensorMeta>(List<TensorMeta> inputs, const AttributeMap& attributes)>;

/// Everything that the library knows of an op, apart from its kernels.
struct OpDef {
  std::string name;
  std::vector<std::string> aliases = {};
  std::vector<InputDef> inputs = {};
  std::vector<OutputDef> outputs = {};
  std::vector<AttributeDef> attributes = {};
  InferMetaFunction infer_meta = {};
  Promotion promotion = Promotion::kNone;
  /// The dtype that bool and integer inputs are computed in, if not their own.
  std::optional<DType> integers_as = {};
  PrecisionClass precision = PrecisionClass::kUnlisted;
  /// For a gradient op: the op whose mixed-precision list it shares.
  std::string forward_op = {};
  /// Its kernels take host scalars, mix float32 with 16-bit floats, and can run in place.
  bool elementwise = false;
  /// Its outputs share no work, so each gets the kernel that suits it best.
  bool separate_outputs = false;
  OperandLayout layout = OperandLayout::kAny;
  /// One sentence on what it computes.
  std::string summary = {};
  /// Small valid problems, as problem strings without the op's name and device. The first stays
  /// valid when its data and follower inputs have any other dtype that the op has kernels for.
  std::vector<std::string> samples = {};
};

/// The inputs of a call that has `count` in all: a list has an entry for each of its tensors.
PHI_API std::vector<InputDef> InputsOf(const OpDef& op, std::size_t count);

}  // namespace phi::inline v1
