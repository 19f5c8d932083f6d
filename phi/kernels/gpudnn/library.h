// cuDNN, loaded on first use, and owners for its objects.
#pragma once

#include <cudnn_graph.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace phi::inline v1::gpudnn {

struct Library {
  /// The copy that the process already has, or else the one that the loader finds.
  static const Library& Get();

  /// Why cuDNN cannot be used; empty if it can.
  std::string failure;

  decltype(&cudnnGetErrorString) error_string;
  decltype(&cudnnGetVersion) version;
  decltype(&cudnnCreate) create;
  decltype(&cudnnSetStream) set_stream;
  decltype(&cudnnBackendCreateDescriptor) create_descriptor;
  decltype(&cudnnBackendDestroyDescriptor) destroy_descriptor;
  decltype(&cudnnBackendSetAttribute) set_attribute;
  decltype(&cudnnBackendGetAttribute) get_attribute;
  decltype(&cudnnBackendFinalize) finalize;
  decltype(&cudnnBackendExecute) execute;
};

/// Throws DeviceError.
void Check(cudnnStatus_t status, const char* action);

/// For the current CUDA context.
cudnnHandle_t CreateHandle();

/// A backend descriptor. Copies share it, and it keeps the descriptors that it refers to.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type);

  template <class T>
  Descriptor& SetList(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                      std::span<const T> values) {
    Check(Library::Get().set_attribute(get(), name, type, std::ssize(values), values.data()),
          "set an attribute");
    return *this;
  }
  template <class T>
  Descriptor& Set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                  const T& value) {
    return SetList(name, type, std::span(&value, 1));
  }
  Descriptor& Set(cudnnBackendAttributeName_t name, std::span<const std::int64_t> values) {
    return SetList(name, CUDNN_TYPE_INT64, values);
  }
  Descriptor& Set(cudnnBackendAttributeName_t name, std::int64_t value) {
    return Set(name, CUDNN_TYPE_INT64, value);
  }
  Descriptor& Set(cudnnBackendAttributeName_t name, const Descriptor& part);
  Descriptor& Finalize();

  template <class T>
  std::vector<T> GetList(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                         std::int64_t most) const {
    std::vector<T> values(most);
    values.resize(Read(name, type, most, values.data()));
    return values;
  }
  std::int64_t GetInteger(cudnnBackendAttributeName_t name) const;
  std::vector<Descriptor> GetParts(cudnnBackendAttributeName_t name,
                                   cudnnBackendDescriptorType_t type, std::int64_t most) const;

  cudnnBackendDescriptor_t get() const { return own_.get(); }

 private:
  std::int64_t Read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                    std::int64_t most, void* values) const;

  // Before `own_`, so that they outlive it.
  std::vector<Descriptor> parts_;
  std::shared_ptr<void> own_;
};

}  // namespace phi::inline v1::gpudnn
