"""`ingot.compile`, `ingot.verify` and `torch.compile` take the same options."""

import inspect

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import ingot
from ingot import _compiler


def through_dynamo(model, x, **options):
    torch.compiler.reset()
    with torch.no_grad():
        return torch.compile(model, backend="ingot", options=options)(x)


def test_every_keyword_of_compile_is_used():
    parameters = inspect.signature(ingot.compile).parameters.values()
    keywords = {each.name for each in parameters if each.kind is each.KEYWORD_ONLY}
    assert keywords == {*_compiler.Options.names, "dynamic_shapes", "threads"}


def test_an_option_reaches_every_route():
    torch.manual_seed(0)
    model, x = nn.Linear(128, 64), torch.randn(2, 128)
    rounded = ingot.compile(model, x, quantize="int4")(x)
    assert (rounded - model(x)).abs().max() > 1e-2
    assert_close(through_dynamo(model, x, quantize="int4"), rounded)
    report = ingot.verify(model, x, quantize="int4")
    assert not report.results[0].ok and not report.values[0].ok
    assert ingot.verify(model, x, quantize="int4", tolerance=0.3)


@pytest.mark.parametrize("route", [ingot.compile, ingot.verify, through_dynamo])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"quantize": "int3"}, "quantize is 'int3', but must be 'int8', 'int4' or None"),
        ({"cpus": 3}, "cpus is 3, but must be a name or a list of names"),
        ({"tf32": True}, "tf32 needs gpus"),
    ],
)
def test_a_wrong_value_is_named(route, options, cause):
    with pytest.raises(Exception, match=cause):
        route(nn.Linear(2, 2), torch.ones(2), **options)


def test_an_option_that_does_not_apply_is_named():
    with pytest.raises(Exception, match="no option quantise; did you mean 'quantize'"):
        through_dynamo(nn.Linear(2, 2), torch.ones(2), quantise="int8")
    for route in (ingot.verify, through_dynamo):
        with pytest.raises(Exception, match=r"external_weights is an option of ingot\.compile only"):
            route(nn.Linear(2, 2), torch.ones(2), external_weights=True)


def test_verify_gives_the_model_an_argument_that_has_an_options_name():
    assert ingot.verify(lambda x, quantize: x * quantize, torch.ones(2), quantize=3)
