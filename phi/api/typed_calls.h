// What the typed functions share. Internal.
#pragma once

#include <array>

#include "phi/api/call.h"
#include "phi/api/conv.h"
#include "phi/api/matmul.h"

namespace phi::inline v1 {

template <class Write>
Tensor Returned(const Write& write) {
  Tensor out;
  write(&out);
  return out;
}

/// On the stack, so that a warm call allocates nothing.
class AttributeList {
 public:
  void Add(std::string_view name, AttributeValue value) {
    attributes_[size_++] = {name, std::move(value)};
  }
  List<Attribute> list() const { return {attributes_.data(), size_}; }

 private:
  std::array<Attribute, 12> attributes_;
  std::size_t size_ = 0;
};

inline AttributeList AttributesOf(const ConvOptions& options, bool transposed) {
  AttributeList attributes;
  attributes.Add("strides", options.strides);
  attributes.Add("paddings", options.paddings);
  attributes.Add("padding_algorithm", options.padding_algorithm);
  attributes.Add("dilations", options.dilations);
  attributes.Add("groups", options.groups);
  attributes.Add("data_format", options.data_format);
  // A plain convolution is given these only so that it can refuse them.
  if (transposed || !options.output_padding.empty())
    attributes.Add("output_padding", options.output_padding);
  if (transposed || !options.output_size.empty())
    attributes.Add("output_size", options.output_size);
  return attributes;
}

inline AttributeList AttributesOf(const MatmulOptions& options) {
  AttributeList attributes;
  attributes.Add("transpose_x", options.transpose_x);
  attributes.Add("transpose_y", options.transpose_y);
  return attributes;
}

}  // namespace phi::inline v1
