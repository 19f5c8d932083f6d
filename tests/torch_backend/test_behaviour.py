"""A compiled model behaves as the eager one does."""

import copy
import gc
import subprocess
import sys
import threading
import weakref
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
import tomllib
import torch
from backend_checks import DEVICES, check, distance, step
from torch import nn
from torch.nn import functional as f
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import phi_kernels as phi
from phi_kernels.torch import Backend, LeftOp, compile_graph

pytestmark = pytest.mark.parametrize("device", DEVICES)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(True), nn.MaxPool2d(2)
        )
        self.body = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8))
        self.head = nn.Linear(8, 5)

    def forward(self, x):
        x = self.stem(x)
        x = f.interpolate(f.relu(self.body(x) + x), scale_factor=1.5, mode="bilinear")
        return self.head(x.flatten(2).mean(2))


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.conv, self.function = nn.Conv2d(3, 8, 3), function

    def forward(self, x):
        return self.function(self.conv(x))


def images(device, batch=4, side=12):
    return torch.randn(batch, 3, side, side, device=device)


def twins(device, **options):
    eager = Block().to(device)
    model = copy.deepcopy(eager)
    return eager, model, torch.compile(model, backend=Backend(**options))


def assert_same_step(ours, eager):
    assert_close(ours, eager, rtol=1e-3, atol=1e-4)


def test_the_entry_point_names_the_backend(device):
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    group = "torch_dynamo_backends"
    backend = EntryPoint("phi", project["entry-points"][group]["phi"], group).load()
    model, x = Block().to(device).eval(), images(device)
    assert_close(torch.compile(model, backend=backend, options={"freeze": True})(x), model(x))


def test_the_package_alone_imports_no_pytorch(device):
    code = "import sys, phi_kernels; assert 'torch' not in sys.modules; phi_kernels.torch.Backend()"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"mode": "max-autotune"}, "no modes"), ({"options": {"frozen": True}}, "got 'frozen'")],
)
def test_unknown_settings_are_refused(device, arguments, message):
    with pytest.raises(Exception, match=message):
        torch.compile(Block().to(device), backend=compile_graph, **arguments)(images(device))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_results_have_eagers_strides(device, layout):
    model = Function(lambda y: (y.relu(), y.transpose(1, 3), y[:, 2:].view(4, 6, -1)))
    ours, eager = check(
        model.to(device, memory_format=layout), images(device).to(memory_format=layout)
    )
    assert [each.stride() for each in ours.values()] == [each.stride() for each in eager.values()]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast(device, dtype):
    # Rounding flips a few maxima and signs on either side, and it takes many to even out.
    check(Block().to(device), images(device, 32, 32), autocast=dtype)


def test_float64(device):
    eager, model, compiled = twins(device)
    x = images(device).double()
    assert_close(step(model.double(), [x], call=compiled), step(eager.double(), [x]))


def test_other_sizes_gradient_accumulation_and_updates(device):
    eager, model, compiled = twins(device)
    optimizers = [torch.optim.SGD(each.parameters(), 0.05) for each in (eager, model)]
    for index, shape in enumerate([(4, 12), (4, 12), (3, 12), (5, 15), (2, 9), (3, 12)]):
        x = images(device, *shape)
        assert_same_step(step(model, [x], call=compiled), step(eager, [x]))
        for optimizer in optimizers if index % 2 else ():
            optimizer.step()
            optimizer.zero_grad()


def test_an_empty_batch_is_left_to_pytorch(device):
    model, backend = Function(lambda y: f.interpolate(y, scale_factor=2)).to(device), Backend()
    x = images(device, 0)
    assert_close(
        step(copy.deepcopy(model), [x]),
        step(model, [x], call=torch.compile(model, backend=backend)),
    )
    assert "a tensor is empty" in {each.reason for each in backend.left_ops}


def test_frozen_layers(device):
    model = Block().to(device)
    model.stem.requires_grad_(False)
    model.body[1].eval().bias.requires_grad_(False)
    check(model, images(device))


def test_two_forward_passes_before_a_backward_pass_that_repeats(device):
    eager, model, compiled = twins(device)
    x, y = images(device), images(device)
    for call in (eager, compiled):
        loss = (call(x) * call(y)).sum()
        loss.backward(retain_graph=True)
        loss.backward()
    assert_same_step(*([p.grad for p in each.parameters()] for each in (model, eager)))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_inference_sees_every_change_of_the_weights(device, mode):
    _, model, compiled = twins(device)
    x = images(device, 2, 80)
    for _ in range(2):
        with mode():
            assert_close(compiled.eval()(x), model(x))
        # Neither of these moves a version counter.
        model.stem[0].weight.data.mul_(2)
        model.train()(x)


def test_frozen_weights_follow_their_counters_and_their_modules(device):
    backend, x = Backend(freeze=True), images(device)
    models = [Block().to(device).eval() for _ in range(2)]
    with torch.no_grad():
        for model in models * 2:
            assert_close(torch.compile(model, backend=backend)(x), model(x))
            model.body[1].running_var.add_(1)
            model.head.weight.data = torch.randn_like(model.head.weight)
    alive = weakref.ref(models[1].head.weight)
    del model, models
    gc.collect()
    assert alive() is None


def test_running_statistics_are_not_frozen_while_they_train(device):
    eager, model, compiled = twins(device, freeze=True)
    with torch.no_grad():
        for x in (images(device), images(device)):
            assert_close(compiled(x), eager(x))
    assert_close(model.state_dict(), eager.state_dict())


def test_what_pytorch_runs_is_named_and_gets_the_strides_that_it_predicted(device):
    def function(y):
        y = y.relu().cumsum(1).view(4, 8, -1)[:, None]
        return f.avg_pool2d(y, 2, divisor_override=3).tanh()

    model, x, backend = Function(function).to(device), images(device), Backend()
    assert_same_step(
        step(copy.deepcopy(model), [x]),
        step(model, [x], call=torch.compile(model, backend=backend)),
    )
    assert LeftOp("aten.cumsum.default", "it has no converter") in backend.left_ops
    assert (
        LeftOp("aten.avg_pool2d_backward.default", "it has a divisor of its own")
        in backend.left_ops
    )


def test_random_layers_and_attention_draw_eagers_numbers(device):
    def function(y):
        y = y * y.new_empty(4, 1, 1, 1).bernoulli_(0.5)
        y = f.scaled_dot_product_attention(y, y.sin(), y.cos())
        return f.dropout(y, 0.3).tanh()

    model, x = Function(function).to(device), images(device)
    assert_same_step(
        step(copy.deepcopy(model), [x]),
        step(model, [x], call=torch.compile(model, backend=Backend())),
    )


def test_sizes_that_depend_on_data(device):
    model, x = Function(lambda y: y[y > 0].exp().sum() + y.mean()).to(device), images(device)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled = torch.compile(model, backend=Backend(), fullgraph=True)
        assert_same_step(step(copy.deepcopy(model), [x]), step(model, [x], call=compiled))


def test_checkpointing(device):
    block = nn.Sequential(
        nn.Conv2d(8, 8, 1), nn.GroupNorm(2, 8), nn.SiLU(), nn.Upsample(scale_factor=2)
    )

    class Checkpointed(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.block = nn.Conv2d(3, 8, 3), block

        def forward(self, x):
            y = self.conv(x).permute(0, 1, 3, 2)
            return checkpoint(self.block, y, use_reentrant=False).square()

    check(Checkpointed().to(device), images(device), fullgraph=True)


def test_writes_to_inputs_and_outputs_change_no_gradient(device):
    def function(x, counter):
        y = x * counter.t().clone()
        counter.add_(1)
        return y, y.clone().sin()

    results = []
    for call in (function, torch.compile(function, backend=Backend())):
        x = torch.ones(3, 3, device=device, requires_grad=True)
        counter = torch.arange(9.0, device=device).view(3, 3)
        y, z = call(x, counter)
        (y.mul_(2) + z).sum().backward()
        results.append((x.grad, counter))
    assert_close(*results)


def test_data_parallel_buckets_cut_the_graph(device, tmp_path):
    wide = [nn.Sequential(nn.Conv2d(192, 192, 3), nn.BatchNorm2d(192), nn.SiLU()) for _ in range(3)]
    eager = Function(nn.Sequential(nn.Conv2d(8, 192, 1), *wide, nn.Upsample(scale_factor=2))).to(
        device
    )
    model, x, backend, graphs = copy.deepcopy(eager), images(device), Backend(), []

    def counting(module, inputs):
        graphs.append(module)
        return backend(module, inputs)

    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        parallel = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1)
        ours = step(model, [x], call=torch.compile(parallel, backend=counting))
    finally:
        torch.distributed.destroy_process_group()
    assert distance(ours.values(), step(eager, [x]).values()) < 1e-4
    assert len(graphs) > 1 and backend.left_ops == []


def saved_bytes(call, x):
    storages = {}

    def pack(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        kept = call(x)
    assert kept.requires_grad
    return sum(storages.values())


def test_an_activation_after_a_norm_saves_nothing(device):
    layers = [nn.Conv2d(3, 32, 1), nn.BatchNorm2d(32), nn.SiLU(True), nn.MaxPool2d(4)]
    model, x = nn.Sequential(*layers).to(device), images(device, 4, 32)
    compiled = torch.compile(model, backend=Backend())
    compiled(x)
    assert saved_bytes(compiled, x) < 0.4 * saved_bytes(model, x)


class ResponseNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.weight = nn.Conv2d(3, 32, 1), nn.Parameter(torch.randn(32, 1, 1))

    def forward(self, x):
        x = f.dropout(self.conv(x), 0)
        return self.weight * (x * x.mean((2, 3), keepdim=True))


def test_a_scaled_copy_of_a_saved_tensor_is_not_saved(device):
    model, x = ResponseNorm().to(device), images(device, 4, 32)
    compiled = torch.compile(model, backend=Backend())
    compiled(x)
    assert saved_bytes(compiled, x) < 0.6 * saved_bytes(model, x)
    check(model, x)


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.first, self.second = (
            nn.Conv2d(8, 8, 1),
            nn.BatchNorm2d(8),
            nn.BatchNorm2d(8),
        )

    def forward(self, x):
        return f.relu(self.first(x) + self.second(self.conv(x)))


@pytest.mark.parametrize(
    "make",
    [
        Branches,
        lambda: nn.Sequential(nn.Linear(10, 10), nn.GELU()),
        lambda: nn.Sequential(nn.Linear(10, 10), nn.LayerNorm(10)),
    ],
)
def test_every_network_saves_less_than_in_eager(device, make):
    model = nn.Sequential(nn.Conv2d(3, 8, 3), *(make() for _ in range(4))).to(device)
    x = images(device)
    compiled = torch.compile(model, backend=Backend())
    compiled(x)
    assert saved_bytes(compiled, x) < 0.97 * saved_bytes(model, x)
    ours, eager = (step(model, [x], call=call)["gradient of input 0"] for call in (compiled, model))
    assert distance([ours], [eager]) < 1e-4


class Drifting(nn.Module):
    """Changes what its norm reads, after the norm has read it."""

    def __init__(self, trains):
        super().__init__()
        self.trains = trains
        self.first, self.rest = (
            nn.Conv2d(3, 8, 3),
            nn.Sequential(*(nn.Conv2d(8, 8, 1) for _ in range(4))),
        )
        for name in "mean", "variance", "bias":
            self.register_buffer(name, torch.rand(8) + 0.5)

    def forward(self, x):
        h = self.first(x)
        level = h.square().mean()
        statistics = (None, None) if self.trains else (self.mean, self.variance)
        h = f.batch_norm(
            h if self.trains else h.detach(), *statistics, None, self.bias, bool(self.trains)
        )
        if self.trains:
            self.bias.sub_(1)
        return self.rest(h.relu() if self.trains == "activated" else h) + level


@pytest.mark.parametrize("trains", [False, True, "activated"])
def test_nothing_is_recomputed_from_a_buffer_that_changes(device, trains):
    eager, x = Drifting(trains).to(device), images(device)
    model = copy.deepcopy(eager)
    for each, call in (eager, eager), (model, torch.compile(model, backend=Backend())):
        loss = call(x).square().sum()
        f.batch_norm(torch.randn(4, 8, device=device), each.mean, each.variance, training=True)
        loss.backward()
    for name in "first.weight", "rest.0.weight":
        ours, expected = (each.get_parameter(name).grad for each in (model, eager))
        assert distance([ours], [expected]) < 1e-4, name


def test_a_residual_block_is_fused_in_both_directions(device, capsys):
    _, model, compiled = twins(device, list_steps=True)
    step(model, [images(device)], call=compiled)
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    ops = {words[1] for words in lines if words and words[0].isdigit()}
    fused = {"fused_batch_norm_act", "fused_bn_add_activation"}
    assert fused | {f"{op}_grad" for op in fused} <= ops
    assert not {"relu", "relu_grad", "batch_norm", "batch_norm_grad"} & ops


def test_deterministic_steps_repeat_bit_for_bit(device):
    _, model, compiled = twins(device)
    x, results = images(device, 8, 32), []
    torch.use_deterministic_algorithms(True)
    try:
        for _ in range(2):
            model.zero_grad()
            results.append(
                {k: v for k, v in step(model, [x], call=compiled).items() if "buffer" not in k}
            )
    finally:
        torch.use_deterministic_algorithms(False)
    assert_close(*results, rtol=0, atol=0)


def test_threads_share_a_compiled_model(device):
    _, model, compiled = twins(device)
    inputs, results = [images(device, 4, 32) for _ in range(4)], {}

    @torch.no_grad()
    def work(index):
        results[index] = [compiled.eval()(inputs[index]) for _ in range(20)][-1]

    work(0)
    threads = [threading.Thread(target=work, args=(index,)) for index in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_close([results[index] for index in range(4)], [model(x) for x in inputs])


def test_tf32_follows_each_of_pytorchs_settings(device):
    if device == "cpu":
        pytest.skip("TF32 is the GPU's")
    model = nn.Sequential(nn.Conv2d(64, 64, 1), nn.Linear(64, 64)).to(device)
    compiled, x = torch.compile(model, backend=Backend()), torch.randn(8, 64, 64, 64, device=device)
    with torch.no_grad():
        exact = copy.deepcopy(model).double()(x.double())
        assert distance([compiled(x)], [exact]) < 1e-5
        torch.backends.cudnn.conv.fp32_precision = "tf32"
        assert 1e-5 < distance([compiled(x)], [exact]) < 1e-2


def test_a_side_stream_and_a_cuda_graph(device):
    if device == "cpu":
        pytest.skip("streams are the GPU's")
    eager, model, compiled = twins(device)
    x, graph = images(device), torch.cuda.CUDAGraph()
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        compiled(x).sum().backward()
    model.zero_grad()
    with torch.cuda.graph(graph, stream=stream):
        compiled(x).square().sum().backward()
    x.normal_()
    graph.replay()
    eager(x).square().sum().backward()
    assert_same_step(*([p.grad for p in each.parameters()] for each in (model, eager)))


def test_openmp_threads_give_the_same_results(device):
    x, w = torch.randn(4, 16, 40, 40, device=device), torch.randn(16, 16, 3, 3, device=device)
    results = [
        phi.conv2d(x, w, context=phi.Context(threads=3, openmp=lent)) for lent in (False, True)
    ]
    assert torch.equal(*map(torch.from_dlpack, results))
