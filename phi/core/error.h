#pragma once

#include <exception>
#include <string>
#include <utility>

#include "phi/core/export.h"

namespace phi::inline v1 {

enum class ErrorCode {
  kInvalidArgument = 1,
  kNotFound,
  kAlreadyExists,
  kResourceExhausted,
  kDevice,
};

/// The base of the library's errors. std::bad_alloc, and what a callback or a plug-in throws, pass
/// as they are.
class PHI_API Error : public std::exception {
 public:
  Error(ErrorCode code, std::string message) : code_(code), message_(std::move(message)) {}

  ErrorCode code() const noexcept { return code_; }
  const char* what() const noexcept override { return message_.c_str(); }

 private:
  ErrorCode code_;
  std::string message_;
};

template <ErrorCode kCode>
class PHI_API TypedError : public Error {
 public:
  explicit TypedError(std::string message) : Error(kCode, std::move(message)) {}
};

/// A shape, dtype, attribute, device or pointer that the op cannot take.
using InvalidArgumentError = TypedError<ErrorCode::kInvalidArgument>;
/// No such op, or no kernel that serves the problem.
using NotFoundError = TypedError<ErrorCode::kNotFound>;
/// An op or candidate was registered twice.
using AlreadyExistsError = TypedError<ErrorCode::kAlreadyExists>;
/// The allocator refused a request.
using ResourceExhaustedError = TypedError<ErrorCode::kResourceExhausted>;
/// CUDA or one of its libraries failed, or is absent.
using DeviceError = TypedError<ErrorCode::kDevice>;

}  // namespace phi::inline v1
