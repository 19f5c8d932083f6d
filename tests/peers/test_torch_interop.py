"""A call on PyTorch's tensors behaves as one of PyTorch's own ops."""

import threading

import numpy as np
import pytest
import torch

import phi_kernels as phi

GIB = 1 << 30
PER_THREAD_STREAM = 2

on_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU")


def run(op, *tensors, **keywords):
    return torch.from_dlpack(phi.call(op, *tensors, **keywords))


def stall():
    """Keeps the current stream busy for about 50 ms, so that the host gets well ahead."""
    torch.cuda._sleep(100_000_000)


class Foreign:
    """A producer that has only the Python protocol."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, **keywords):
        return self.tensor.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()


def test_lazily_negated_and_conjugated_views_are_read_right():
    z = torch.tensor([1 + 2j])
    torch.testing.assert_close(run("add", z.conj().imag, 0), torch.tensor([-2.0]))
    torch.testing.assert_close(run("add", z.conj(), 0), torch.tensor([1 - 2j]))
    for view, value in (z.conj(), z.clone()), (z.conj().imag, torch.ones(1)):
        with pytest.raises(phi.Error, match="conjugated or negated view"):
            phi.call("add", value, 0, out=view)


def test_a_gradient_is_never_dropped_in_silence():
    weight = torch.nn.Parameter(torch.ones(2))
    with pytest.raises(phi.Error, match="requires a gradient"):
        phi.call("add", weight, 1)
    with torch.no_grad():
        torch.testing.assert_close(run("add", weight, 1), torch.full((2,), 2.0))


def test_tensors_without_plain_memory_are_refused():
    for tensor in torch.eye(2).to_sparse(), torch.ones(2, device="meta"):
        with pytest.raises((phi.Error, BufferError, RuntimeError)):
            phi.call("abs", tensor)


# How a call gets its tensors, and its context.
WAYS = {
    "current stream": (lambda x: x, dict),
    "own stream": (lambda x: x, lambda: {"context": phi.Context(stream=0)}),
    "protocol only": (Foreign, dict),
}
each_way = pytest.mark.parametrize(("wrap", "options"), WAYS.values(), ids=WAYS)


@on_gpu
@each_way
def test_an_input_that_is_dropped_lasts_until_it_is_read(wrap, options):
    keywords = options()
    a = torch.ones(256, 256, device="cuda")
    run("matmul", a, a, **keywords)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.full_like(a * 1, 7)
        with torch.cuda.stream(torch.cuda.default_stream()):
            stall()
        result = phi.call("matmul", wrap(a * 1), wrap(a), **keywords)
        torch.full_like(a, 7)
        assert (torch.from_dlpack(result) == 256).all()


@on_gpu
@each_way
def test_a_write_to_out_comes_before_what_the_framework_does_next(wrap, options):
    keywords = options()
    x, out = torch.ones(1000, device="cuda"), torch.zeros(1000, device="cuda")
    (run("add", x, 1, **keywords) == 2).all().item()
    with torch.cuda.stream(torch.cuda.Stream()):
        (out == 2).all().item()
        with torch.cuda.stream(torch.cuda.default_stream()):
            stall()
        phi.call("add", wrap(x), 1, out=wrap(out), **keywords)
        assert (out == 2).all()


@on_gpu
@each_way
def test_a_result_that_is_dropped_lasts_until_a_side_stream_has_read_it(wrap, options):
    keywords = options()
    x, seen = torch.ones(1 << 20, device="cuda"), torch.zeros(1 << 20, device="cuda")
    result = phi.call("add", wrap(x), 1, **keywords)
    with torch.cuda.stream(torch.cuda.Stream()):
        stall()
        seen.copy_(torch.from_dlpack(result))
    del result
    later = [phi.call("add", wrap(x), 5, **keywords) for _ in range(3)]
    torch.cuda.synchronize()
    assert (seen == 2).all()
    assert (torch.from_dlpack(later[0]) == 6).all()


def convolve(x, **keywords):
    return run("conv2d", x, torch.ones(64, 64, 3, 3, device="cuda"), **keywords)


def is_close(tensor, value):
    return bool(((tensor - value).abs() < 0.1).all())


@on_gpu
def test_two_graphs_replay_at_once():
    inputs = [torch.full((4, 64, 58, 58), value, device="cuda") for value in (1.0, 2.0)]
    capturing, *streams = (torch.cuda.Stream() for _ in range(3))
    context = phi.Context(stream=capturing.cuda_stream)
    graphs, outputs = [torch.cuda.CUDAGraph() for _ in inputs], []
    for graph, x in zip(graphs, inputs, strict=True):
        with torch.cuda.graph(graph, stream=capturing):
            outputs.append([convolve(x, context=context) for _ in range(10)])
    for _ in range(10):
        for graph, stream in zip(graphs, streams, strict=True):
            with torch.cuda.stream(stream):
                graph.replay()
        torch.cuda.synchronize()
        assert all(is_close(y, 576) for y in outputs[0])
        assert all(is_close(y, 1152) for y in outputs[1])


@on_gpu
@pytest.mark.parametrize("kernel", [None, "", "cudnn"])
def test_a_capture_takes_the_default_context_or_one_made_inside_it(kernel):
    x, graph = torch.ones(2, 64, 18, 18, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        stream = torch.cuda.current_stream().cuda_stream
        y = convolve(
            x, context=None if kernel is None else phi.Context(stream=stream, force_kernel=kernel)
        )
    x.fill_(2)
    graph.replay()
    assert is_close(y, 1152)


@on_gpu
def test_threads_take_turns_on_the_per_thread_stream():
    context, outputs = phi.Context(stream=PER_THREAD_STREAM), {}

    def work(value):
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.full((16, 64, 58, 58), value, device="cuda")
            outputs[value] = [convolve(x, context=context) for _ in range(15)]
            torch.cuda.current_stream().synchronize()

    threads = [threading.Thread(target=work, args=(value,)) for value in (1.0, 2.0)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert all(is_close(y, 576 * value) for value in (1.0, 2.0) for y in outputs[value])


@on_gpu
def test_a_dropped_output_is_the_frameworks_to_use():
    torch.cuda.empty_cache()
    size = torch.cuda.mem_get_info()[0] * 6 // 10
    one = torch.ones(1, dtype=torch.uint8, device="cuda")
    before = torch.cuda.memory_allocated()
    result = phi.call("add", one.expand(size), 1)
    assert torch.cuda.memory_allocated() - before >= size
    del result
    assert torch.empty(size, dtype=torch.uint8, device="cuda").numel() == size
    torch.cuda.empty_cache()
    with pytest.raises(phi.Error, match="allocator refused"):
        phi.call("add", one.expand(2 * size), 1)


@on_gpu
def test_a_warm_step_does_not_wait_for_the_gpu():
    x = torch.ones(GIB // 4, device="cuda")

    def step():
        return len([phi.call("add", x, 1) for _ in range(8)])

    step()
    torch.cuda.synchronize()
    torch.cuda._sleep(2_000_000_000)
    busy = torch.cuda.current_stream().record_event()
    step()
    assert not busy.query()


@on_gpu
def test_a_graph_reuses_its_memory_and_takes_it_along():
    x, graph = torch.ones(GIB // 16, device="cuda"), torch.cuda.CUDAGraph()
    stream = torch.cuda.Stream()
    context = phi.Context(stream=stream.cuda_stream)
    torch.cuda.empty_cache()
    before = torch.cuda.mem_get_info()[0]
    with torch.cuda.graph(graph, stream=stream):
        y = x
        for _ in range(40):
            y = run("add", y, 1, context=context)
    graph.replay()
    assert y.min() == y.max() == 41
    assert before - torch.cuda.mem_get_info()[0] < GIB
    del graph, y
    torch.cuda.empty_cache()
    assert before - torch.cuda.mem_get_info()[0] < GIB // 8


@on_gpu
def test_a_gpu_result_is_copied_where_it_is_asked_for():
    result = phi.call("add", torch.ones(3, device="cuda"), 1)
    np.testing.assert_array_equal(np.asarray(result), [2, 2, 2])
    copy = torch.from_dlpack(result, copy=True)
    assert copy.is_cuda and copy.tolist() == [2, 2, 2]
    assert copy.data_ptr() != torch.from_dlpack(result).data_ptr()


@pytest.mark.parametrize("name", ["bool", "int8", "bfloat16", "float32", "complex64"])
def test_a_torch_dtype_is_an_attribute(name):
    assert phi.cast(torch.ones(2), getattr(torch, name)).dtype == name
