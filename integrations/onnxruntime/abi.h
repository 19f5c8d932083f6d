// The part of ONNX Runtime's C interface that the provider uses, as of its version 24.
//
// The runtime's wheel has no headers. Its interface is tables of functions that only ever grow, so
// each function is declared here by its place in its table.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>

namespace phi::ort::abi {

inline constexpr std::uint32_t kVersion = 24;

struct Attribute;
struct Device;
struct Graph;
struct Hardware;
struct KernelContext;
struct Node;
struct Pairs;
struct SessionOptions;
struct Status;
struct Support;
struct TensorInfo;
struct TypeInfo;
struct Value;
struct ValueInfo;

inline constexpr int kCpuHardware = 0;
enum ErrorCode : int { kFail = 1, kInvalidArgument = 2 };
enum AttributeType : int { kNoAttribute, kInt, kInts, kFloat, kFloats, kString, kTensor = 8 };

using Table = void* const*;

struct ApiBase {
  Table (*get_api)(std::uint32_t version);
};

/// Set once, when the runtime loads the provider.
inline Table api = nullptr;

template <int kSlot, class Signature>
struct Function;

template <int kSlot, class Result, class... Arguments>
struct Function<kSlot, Result(Arguments...)> {
  Result In(Table table, Arguments... arguments) const {
    return reinterpret_cast<Result (*)(Arguments...)>(table[kSlot])(arguments...);
  }
  Result operator()(Arguments... arguments) const { return In(api, arguments...); }
};

template <int kSlot, class... Arguments>
using Fallible = Function<kSlot, Status*(Arguments...)>;

/// A function that writes one property of an object.
template <int kSlot, class Object, class Property>
using Getter = Fallible<kSlot, const Object*, Property*>;

/// A function that fills a list, whose size another gives.
template <int kSlot, class Object, class Item>
using Lister = Fallible<kSlot, const Object*, Item*, std::size_t>;

inline constexpr Function<0, Status*(ErrorCode, const char*)> kCreateStatus;
inline constexpr Function<2, const char*(const Status*)> kGetErrorMessage;
inline constexpr Fallible<51, Value*, void**> kGetTensorMutableData;
inline constexpr Getter<55, TypeInfo, const TensorInfo*> kCastTypeInfoToTensorInfo;
inline constexpr Getter<60, TensorInfo, int> kGetTensorElementType;
inline constexpr Getter<61, TensorInfo, std::size_t> kGetDimensionsCount;
inline constexpr Lister<62, TensorInfo, std::int64_t> kGetDimensions;
inline constexpr Fallible<90, const KernelContext*, std::size_t, const Value**>
    kKernelContextGetInput;
inline constexpr Fallible<91, KernelContext*, std::size_t, const std::int64_t*, std::size_t,
                          Value**>
    kKernelContextGetOutput;
inline constexpr Function<93, void(Status*)> kReleaseStatus;
inline constexpr Function<96, void(Value*)> kReleaseValue;
inline constexpr Fallible<272, const Attribute*, AttributeType, void*, std::size_t, std::size_t*>
    kReadOpAttr;
inline constexpr Getter<289, ValueInfo, const char*> kGetValueInfoName;
inline constexpr Getter<290, ValueInfo, const TypeInfo*> kGetValueInfoTypeInfo;
inline constexpr Function<298, void(const Pairs*, const char* const**, const char* const**,
                                    std::size_t*)>
    kGetKeyValuePairs;
inline constexpr Function<300, void(Pairs*)> kReleaseKeyValuePairs;
inline constexpr Function<307, int(const Hardware*)> kHardwareDeviceType;
inline constexpr Function<317, Table()> kGetEpApi;
inline constexpr Getter<326, ValueInfo, const Value*> kValueInfoGetInitializerValue;
inline constexpr Getter<330, ValueInfo, bool> kValueInfoIsGraphOutput;
inline constexpr Getter<331, ValueInfo, bool> kValueInfoIsConstantInitializer;
inline constexpr Getter<344, Graph, std::size_t> kGraphGetNumNodes;
inline constexpr Lister<345, Graph, const Node*> kGraphGetNodes;
inline constexpr Getter<346, Graph, const Node*> kGraphGetParentNode;
inline constexpr Getter<349, Node, const char*> kNodeGetName;
inline constexpr Getter<350, Node, const char*> kNodeGetOperatorType;
inline constexpr Getter<351, Node, const char*> kNodeGetDomain;
inline constexpr Getter<352, Node, int> kNodeGetSinceVersion;
inline constexpr Getter<353, Node, std::size_t> kNodeGetNumInputs;
inline constexpr Lister<354, Node, const ValueInfo*> kNodeGetInputs;
inline constexpr Getter<355, Node, std::size_t> kNodeGetNumOutputs;
inline constexpr Lister<356, Node, const ValueInfo*> kNodeGetOutputs;
inline constexpr Getter<357, Node, std::size_t> kNodeGetNumImplicitInputs;
inline constexpr Lister<358, Node, const ValueInfo*> kNodeGetImplicitInputs;
inline constexpr Getter<359, Node, std::size_t> kNodeGetNumAttributes;
inline constexpr Lister<360, Node, const Attribute*> kNodeGetAttributes;
inline constexpr Getter<362, Attribute, Value*> kOpAttrGetTensor;
inline constexpr Getter<363, Attribute, AttributeType> kOpAttrGetType;
inline constexpr Getter<364, Attribute, const char*> kOpAttrGetName;
inline constexpr Getter<368, Node, const char*> kNodeGetEpName;
inline constexpr Getter<378, Value, const void*> kGetTensorData;
inline constexpr Getter<379, SessionOptions, Pairs*> kGetSessionOptionsConfigEntries;
inline constexpr Function<390, bool(const TensorInfo*)> kTensorHasShape;
inline constexpr Fallible<414, const Value*, int*, const std::int64_t**, std::size_t*>
    kGetTensorTypeAndShape;

// What a provider implements. The runtime reads no field past those of the `version` that it is
// told.

struct FusionOptions {
  std::uint32_t version = kVersion;
  bool drop_constant_initializers = false;
};

struct ComputeInfo {
  std::uint32_t version = kVersion;
  Status* (*create_state)(ComputeInfo*, void* context, void** state) = nullptr;
  Status* (*compute)(ComputeInfo*, void* state, KernelContext*) = nullptr;
  void (*release_state)(ComputeInfo*, void* state) = nullptr;
};

struct Provider {
  std::uint32_t version = kVersion;
  const char* (*get_name)(const Provider*) = nullptr;
  Status* (*get_capability)(Provider*, const Graph*, Support*) = nullptr;
  Status* (*compile)(Provider*, const Graph** graphs, const Node** fused_nodes, std::size_t count,
                     ComputeInfo** infos, Node** context_nodes) = nullptr;
  void (*release_compute_infos)(Provider*, ComputeInfo** infos, std::size_t count) = nullptr;
  Status* (*get_preferred_layout)(Provider*, int* layout) = nullptr;
  void* optional[9] = {};
};

struct Factory {
  std::uint32_t version = kVersion;
  const char* (*get_name)(const Factory*) = nullptr;
  const char* (*get_vendor)(const Factory*) = nullptr;
  Status* (*get_supported_devices)(Factory*, const Hardware* const* hardware,
                                   std::size_t hardware_count, Device** devices,
                                   std::size_t capacity, std::size_t* count) = nullptr;
  Status* (*create_provider)(Factory*, const Hardware* const*, const Pairs* const*, std::size_t,
                             const SessionOptions*, const void* logger, Provider**) = nullptr;
  void (*release_provider)(Factory*, Provider*) = nullptr;
  std::uint32_t (*get_vendor_id)(const Factory*) = nullptr;
  const char* (*get_version)(const Factory*) = nullptr;
  void* validate_compiled_model = nullptr;
  Status* (*create_allocator)(Factory*, const void*, const Pairs*, void** allocator) = nullptr;
  void (*release_allocator)(Factory*, void* allocator) = nullptr;
  Status* (*create_data_transfer)(Factory*, void** transfer) = nullptr;
  bool (*is_stream_aware)(const Factory*) = nullptr;
  void* optional[5] = {};
};

// These two are in the table that kGetEpApi gives.
inline constexpr Fallible<0, Factory*, const Hardware*, const Pairs*, const Pairs*, Device**>
    kCreateEpDevice;
inline constexpr Fallible<2, Support*, const Node* const*, std::size_t, const FusionOptions*>
    kAddNodesToFuse;

/// Throws the runtime's message.
inline void Check(Status* status) {
  if (status == nullptr) return;
  const std::runtime_error error(kGetErrorMessage(status));
  kReleaseStatus(status);
  throw std::runtime_error(error);
}

template <int kSlot, class Object, class Property>
Property Get(Getter<kSlot, Object, Property> getter, const Object* object) {
  Property property{};
  Check(getter(object, &property));
  return property;
}

}  // namespace phi::ort::abi
