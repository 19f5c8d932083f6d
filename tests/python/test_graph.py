"""Graphs, from Python."""

import numpy as np
import pytest

import phi_kernels as phi

RANDOM = np.random.default_rng(0)


def noise(*shape):
    return RANDOM.standard_normal(shape, "float32")


def test_ops_are_methods_and_tensors_become_constants():
    w, bias = noise(5, 4), noise(4)
    graph = phi.Graph()
    x = graph.input((-1, 5), name="x")
    y = graph.relu(graph.add(graph.matmul(x, w, name="linear"), bias))
    assert (y.shape, y.dtype) == ((-1, 4), "float32")
    graph.output(graph.multiply(y, 2))
    model = phi.CompiledGraph(graph)
    expected_w = w.copy()
    w[:] = 0
    for rows in (1, 3, 1):
        given = noise(rows, 5)
        expected = 2 * np.maximum(given @ expected_w + bias, 0)
        np.testing.assert_allclose(model(given), expected, atol=1e-5)
    assert model.cached_plan_count == 2
    plan = model.plan(phi.TensorMeta((3, 5)))
    assert [step.op for step in plan.steps] == ["matmul", "multiply"]
    assert "linear" in str(plan)
    assert len(plan.time(noise(3, 5))) == 2
    assert plan.to_dot().startswith("digraph")


def test_views_lists_and_given_outputs():
    graph = phi.Graph()
    left, right = graph.split(graph.input((2, 6)), sections=[2, 4], axis=1)
    graph.output(
        graph.transpose(graph.concat([right, left], axis=1), (1, 0)),
        graph.expand(graph.slice(graph.reshape(right, (-1,)), 0, step=-3), (2, 1)),
    )
    x = noise(2, 6)
    out = np.empty((2, 6), "float32").T, np.empty((2, 3), "float32")
    results = phi.CompiledGraph(graph)(x, out=out)
    assert results[0] is out[0]
    np.testing.assert_array_equal(out[0], np.roll(x, -2, 1).T)
    np.testing.assert_array_equal(out[1], np.tile(x[:, 2:].ravel()[::-3], (2, 1)))


def test_the_context_sets_the_precision():
    graph = phi.Graph()
    graph.output(graph.matmul(graph.input((2, 8)), noise(8, 8)))
    model = phi.CompiledGraph(graph, context=phi.Context(mixed_precision="O2"))
    assert any("y=float16" in step.problem for step in model.plan(noise(2, 8)).steps)
    assert model(noise(2, 8)).dtype == "float32"


def test_errors_name_their_cause():
    graph = phi.Graph()
    x = graph.input((2, 3))
    with pytest.raises(phi.InvalidArgumentError, match="node 'head'"):
        graph.matmul(x, x, name="head")
    with pytest.raises(AttributeError, match="relu"):
        graph.rellu(x)
    with pytest.raises(phi.InvalidArgumentError, match="another graph"):
        phi.Graph().relu(x)
    with pytest.raises((TypeError, phi.InvalidArgumentError), match="a Value"):
        graph.output(x, "y")
    with pytest.raises(phi.InvalidArgumentError, match="no output"):
        phi.CompiledGraph(graph)(noise(2, 3))
