import pytest
import torch
from conv_problems import assert_agree, draw_problem

BOUNDS = {torch.float64: 1e-13, torch.float32: 1e-5, torch.float16: 1e-3, torch.bfloat16: 8e-3}


def torch_answers(problem, tensors):
    x, w, grad, *tangents = (tensor.cpu().double().requires_grad_() for tensor in tensors)
    given = problem.attributes
    extra = given.get("output_padding", [0] * (x.dim() - 2))
    out = torch.convolution(
        x,
        w,
        None,
        given["strides"],
        given["paddings"],
        given["dilations"],
        problem.transposed,
        extra,
        given["groups"],
    )
    grads = torch.autograd.grad(out, (x, w), grad, create_graph=True)
    return [out, *grads, *torch.autograd.grad(grads, (x, w, grad), tangents)]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("seed", range(120))
def test_outputs_gradients_and_double_gradients(seed, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    problem = draw_problem(seed)
    dtype = list(BOUNDS)[seed // 2 % 4]
    tensors = [torch.from_numpy(array).to(device, dtype) for array in problem.arrays]
    if seed % 3 == 0:
        tensors = [tensor.movedim(1, -1).contiguous().movedim(-1, 1) for tensor in tensors]
    ours = [torch.from_dlpack(each).cpu().double().numpy() for each in problem.answers(tensors)]
    assert_agree(
        ours, [each.detach().numpy() for each in torch_answers(problem, tensors)], BOUNDS[dtype]
    )
