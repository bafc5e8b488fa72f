import pytest

pytest.register_assert_rewrite("harness")


def pytest_addoption(parser):
    parser.addoption(
        "--full-size", action="store_true", help="test the ten models at full size, not their narrow versions"
    )


@pytest.fixture(params=["interpreted", "compiled"])
def mode(request):
    """Runs a test once with the reference interpreter and once with generated code."""
    return request.param


@pytest.fixture(params=[False, True], ids=["exported", "decomposed"])
def decompose(request):
    """Runs a test once on the graph as exported and once after `run_decompositions()`."""
    return request.param
