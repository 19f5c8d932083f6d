#include "python/errors.h"

#include <cstring>

namespace phi::python {
namespace {

// The base class, and then one for each ErrorCode. They last as long as the process.
std::array<PyObject*, 6> classes;

void Translate(const std::exception_ptr& exception, void* /*unused*/) try {
  std::rethrow_exception(exception);
} catch (const Error& error) {
  // A message may quote a file's bytes.
  const nb::object message = nb::steal(PyUnicode_DecodeUTF8(
      error.what(), static_cast<Py_ssize_t>(std::strlen(error.what())), "backslashreplace"));
  PyErr_SetObject(classes.at(static_cast<int>(error.code())), message.ptr());
}

}  // namespace

void BindErrors(nb::module_& module) {
  const auto add = [&](const char* name, const char* doc, PyObject* base) {
    PyObject* const type =
        PyErr_NewExceptionWithDoc((std::string("phi_kernels.") + name).c_str(), doc, base, nullptr);
    module.attr(name) = nb::handle(type);
    return type;
  };
  PyObject* const base = add("Error", "The base of the library's errors.", nullptr);
  classes = {
      base,
      add("InvalidArgumentError", "A shape, dtype, attribute or device that the op cannot take.",
          base),
      add("NotFoundError", "No such op or file, or no kernel that serves the problem.", base),
      add("AlreadyExistsError", "An op or a candidate was registered twice.", base),
      add("ResourceExhaustedError", "The allocator refused a request.", base),
      add("DeviceError", "CUDA or one of its libraries failed, or is absent.", base)};
  nb::register_exception_translator(Translate);
}

}  // namespace phi::python
