#include "phi/kernels/gpudnn/library.h"

#include <algorithm>

#include "phi/kernels/gpu/runtime/shared_library.h"

namespace phi::inline v1::gpudnn {
namespace {

Library Load() {
  Library library{};
  gpu::SharedLibrary file("libcudnn.so.9");
  file.Find(library.error_string, "cudnnGetErrorString");
  file.Find(library.version, "cudnnGetVersion");
  file.Find(library.create, "cudnnCreate");
  file.Find(library.set_stream, "cudnnSetStream");
  file.Find(library.create_descriptor, "cudnnBackendCreateDescriptor");
  file.Find(library.destroy_descriptor, "cudnnBackendDestroyDescriptor");
  file.Find(library.set_attribute, "cudnnBackendSetAttribute");
  file.Find(library.get_attribute, "cudnnBackendGetAttribute");
  file.Find(library.finalize, "cudnnBackendFinalize");
  file.Find(library.execute, "cudnnBackendExecute");
  library.failure = file.failure();
  return library;
}

}  // namespace

const Library& Library::Get() {
  static const Library* const kLibrary = new Library(Load());
  return *kLibrary;
}

void Check(cudnnStatus_t status, const char* action) {
  if (status != CUDNN_STATUS_SUCCESS)
    throw DeviceError(
        StrCat("cuDNN failed to ", action, ": ", Library::Get().error_string(status)));
}

cudnnHandle_t CreateHandle() {
  cudnnHandle_t handle = nullptr;
  Check(Library::Get().create(&handle), "create a handle");
  return handle;
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t descriptor = nullptr;
  Check(Library::Get().create_descriptor(type, &descriptor), "create a descriptor");
  own_ = {descriptor, Library::Get().destroy_descriptor};
}

Descriptor& Descriptor::Set(cudnnBackendAttributeName_t name, const Descriptor& part) {
  parts_.push_back(part);
  return Set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, part.get());
}

Descriptor& Descriptor::Finalize() {
  Check(Library::Get().finalize(get()), "accept the problem");
  return *this;
}

std::int64_t Descriptor::GetInteger(cudnnBackendAttributeName_t name) const {
  std::int64_t value = 0;
  Read(name, CUDNN_TYPE_INT64, 1, &value);
  return value;
}

std::vector<Descriptor> Descriptor::GetParts(cudnnBackendAttributeName_t name,
                                             cudnnBackendDescriptorType_t type,
                                             std::int64_t most) const {
  std::vector<Descriptor> parts;
  std::vector<cudnnBackendDescriptor_t> raw;
  while (std::ssize(parts) < most) {
    raw.push_back(parts.emplace_back(type).get());
    parts.back().parts_.push_back(*this);
  }
  parts.erase(parts.begin() + Read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, raw.data()),
              parts.end());
  return parts;
}

std::int64_t Descriptor::Read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                              std::int64_t most, void* values) const {
  std::int64_t count = 0;
  Check(Library::Get().get_attribute(get(), name, type, most, &count, values), "read an attribute");
  return std::min(count, most);
}

}  // namespace phi::inline v1::gpudnn
