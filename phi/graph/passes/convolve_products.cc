// On a GPU, a 16-bit product by a matrix of weights that has an epilogue becomes a 1x1 convolution.
// cuBLASLt's result takes a second pass for an activation, and our implicit GEMMs apply it in
// registers. A convolution's candidates include cuBLASLt too, so the estimates still choose.
#include "phi/graph/passes/draft.h"
#include "phi/graph/passes/passes.h"
#include "phi/graph/views.h"
#include "phi/infermeta/arguments.h"

namespace phi::inline v1::graph {

void ConvolveProducts(Program& program, const PassContext& context) {
  if (!context.device.is_cuda()) return;
  Rewrite(program, [&](const Node& product) {
    if (product.op != "matmul" || IsSet(product.attributes, "transpose_x") ||
        !IsHalf(program.dtype(product.output())))
      return kNoValue;
    Draft draft(product);
    const ValueId x = draft.input("x");
    const ValueId y = draft.input("y");
    // Weights that change are packed in each run, which only an activation repays.
    const bool gains =
        draft.has_activation() ||
        (program.IsConstant(y) && (draft.has_residual() || draft.input("bias") != kNoValue));
    if (!gains || program.shape(y).size() != 2 || NumElements(program.shape(y)) == 0)
      return kNoValue;
    const auto as_pixels = [&](ValueId rows) {
      const Dims& shape = program.shape(rows);
      return Reshaped(program, rows, {1, -1, shape[shape.size() - 1]});
    };
    const ValueId filter = IsSet(product.attributes, "transpose_y")
                               ? y
                               : program.Add(kTranspose, {y}, {{"order", Dims{1, 0}}});
    if (draft.has_residual()) draft.inputs["residual_data"] = as_pixels(draft.input("residual"));
    draft.op = FusedConvOp({.spatial_rank = 1});
    draft.inputs["input"] = as_pixels(x);
    draft.inputs["filter"] = Reshaped(program, filter, {0, 0, 1});
    draft.attributes["data_format"] = "NLC";
    const ValueId result = draft.Emit(program);
    program.node(program[result].producer).origins = product.origins;
    return Reshaped(program, result, program.shape(product.output()));
  });
}

}  // namespace phi::inline v1::graph
