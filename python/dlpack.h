// Tensors to and from other frameworks, by the DLPack protocol.
#pragma once

#include <nanobind/nanobind.h>

#include "phi/phi.h"

namespace phi::python {

namespace nb = nanobind;

/// A tensor that the library allocated, and the stream that writes it.
struct OwnedTensor {
  Tensor tensor;
  Stream stream;
};

bool IsTensor(nb::handle object);
Device DeviceOf(nb::handle tensor);
/// A view that is safe to use on `stream`.
Tensor Import(nb::handle tensor, Stream stream, bool writable);

void BindTensor(nb::module_& module);

nb::tuple ToTuple(const Dims& dims);

}  // namespace phi::python
