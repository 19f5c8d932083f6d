#include "benchmarks/workloads.h"

#include <fstream>

#include <sstream>

namespace phi::benchmarks {
namespace {

using Row = std::map<std::string, std::string>;

std::vector<std::string> Split(const std::string& text, char separator) {
  std::vector<std::string> fields;
  std::istringstream stream(text);
  for (std::string field; std::getline(stream, field, separator);) fields.push_back(field);
  return fields;
}

std::vector<Row> ReadRows(const std::filesystem::path& file) {
  std::ifstream stream(file);
  std::string line;
  if (!std::getline(stream, line)) throw std::runtime_error("cannot read " + file.string());
  const std::vector<std::string> names = Split(line, ',');
  std::vector<Row> rows;
  while (std::getline(stream, line)) {
    Row& row = rows.emplace_back();
    auto name = names.begin();
    for (const std::string& field : Split(line, ',')) row[*name++] = field;
  }
  return rows;
}

Dims Sizes(const std::string& text, Dims front = {}) {
  for (const std::string& size : Split(text, 'x')) front.push_back(std::stoll(size));
  return front;
}

void AddPasses(Row& row, Device device, DType dtype, bool channels_last, const Growth& growth,
               std::vector<Workload>& workloads) {
  const auto number = [&](const char* name) { return std::stoll(row[name]); };
  const auto tensor = [&](const Dims& shape) {
    return TensorMeta{dtype, shape, channels_last ? ChannelsLastStrides(shape) : Dims(), device};
  };
  const bool transposed = number("transposed") == 1;
  const std::int64_t groups = number("groups");
  const std::int64_t in = number("in_channels");
  const std::int64_t out = number("out_channels");
  Dims shape = Sizes(row["input"],
                     {number(device.is_cuda() ? "gpu_batch" : "cpu_batch") * growth.batch, in});
  if (growth.fixed_batch > 0) shape[0] = growth.fixed_batch;
  shape[shape.size() - 1] *= growth.width;
  const TensorMeta input = tensor(shape);
  const TensorMeta filter =
      tensor(Sizes(row["kernel"], transposed ? Dims{in, out / groups} : Dims{out, in / groups}));
  Signature signature{
      "conv" + std::to_string(input.rank() - 2) + (transposed ? "d_transpose" : "d"),
      {input, filter},
      {{"strides", Sizes(row["stride"])},
       {"paddings", Sizes(row["padding"])},
       {"dilations", Sizes(row["dilation"])},
       {"groups", groups}}};
  const TensorMeta output = InferMeta(signature).front();
  const std::int64_t products =
      NumElements((transposed ? input : output).shape) * RowMajorStrides(filter.shape)[0];
  const auto add = [&](const char* pass) {
    workloads.push_back(
        {row["family"] + "/" + row["name"] + (channels_last ? "/last/" : "/first/") + pass,
         signature, 2 * static_cast<double>(products)});
  };
  add("forward");
  signature.op += "_grad";
  signature.inputs.push_back(output);
  signature.outputs = {std::nullopt, TensorMeta::Absent()};
  add("input_grad");
  std::swap(signature.outputs[0], signature.outputs[1]);
  add("filter_grad");
}

}  // namespace

std::vector<Workload> ConvWorkloads(const std::filesystem::path& file, Device device, DType dtype,
                                    const Growth& growth) {
  std::vector<Workload> workloads;
  for (Row& row : ReadRows(file)) {
    for (const bool channels_last : {true, false})
      AddPasses(row, device, dtype, channels_last, growth, workloads);
  }
  return workloads;
}

std::vector<Workload> ElementwiseWorkloads(const std::filesystem::path& file, Device device) {
  std::vector<Workload> workloads;
  for (Row& row : ReadRows(file)) {
    const TensorMeta x{ParseDType(row["x_dtype"]), Sizes(row["x_shape"]), {}, device};
    Signature signature{row["op"], {x}};
    if (signature.op == "cast") signature.attributes["dtype"] = row["y_dtype"];
    if (signature.op == "where")
      signature.inputs.insert(signature.inputs.begin(), {DType::kBool, x.shape, {}, device});
    if (!row["y_shape"].empty()) {
      TensorMeta& y = signature.inputs.emplace_back(
          Validated({ParseDType(row["y_dtype"]), Sizes(row["y_shape"]), {}, device}));
      if (row["y_view"] == "transposed")
        std::swap(y.strides[y.rank() - 2], y.strides[y.rank() - 1]);
    }
    workloads.push_back(
        {"elementwise/" + row["name"], signature, 0, row["y_view"] == "offset_1" ? 1 : 0});
    if (signature.op != "multiply") continue;
    signature.inputs.push_back(InferMeta(signature).front());
    signature.op += "_grad";
    workloads.push_back({"elementwise/" + row["name"] + "_grad", signature});
  }
  return workloads;
}

}  // namespace phi::benchmarks
