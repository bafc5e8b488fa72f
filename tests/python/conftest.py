import pytest

pytest.register_assert_rewrite("harness")


def pytest_addoption(parser):
    parser.addoption(
        "--full-size", action="store_true", help="test the ten models at full size, not their narrow versions"
    )
    parser.addoption(
        "--exhaustive",
        action="store_true",
        help="test every architecture and op_db entry, not a seeded slice",
    )


@pytest.fixture(scope="session", autouse=True)
def _temporary_cache(tmp_path_factory):
    """Keeps the tests out of the user's compile cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INGOT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(params=["interpreted", "compiled"])
def mode(request):
    """Runs a test once with the reference interpreter and once with generated code."""
    return request.param


@pytest.fixture(params=[False, True], ids=["exported", "decomposed"])
def decompose(request):
    """Runs a test once on the graph as exported and once after `run_decompositions()`."""
    return request.param
