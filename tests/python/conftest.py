import collections
import sys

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
    parser.addoption(
        "--program", type=int, action="append", metavar="SEED", help="test only this random program"
    )


def pytest_terminal_summary(terminalreporter):
    """Counts the outcomes that passing tests recorded."""
    reports = terminalreporter.getreports("passed")
    outcomes = [value for report in reports for key, value in report.user_properties if key == "outcome"]
    for outcome, count in sorted(collections.Counter(outcomes).items()):
        terminalreporter.write_line(f"{count:5}  {outcome}")


@pytest.fixture(scope="session", autouse=True)
def _temporary_cache(tmp_path_factory):
    """Keeps the tests out of the user's compile cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INGOT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _loop_verifier():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INGOT_VERIFY_LOOPS", "1")
        yield


@pytest.fixture(scope="session", autouse=True)
def _shared_bytecode(tmp_path_factory):
    """Where bytecode is off, each Python process that a test starts would compile PyTorch or Ray anew."""
    with pytest.MonkeyPatch.context() as patch:
        if sys.dont_write_bytecode:
            patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
            patch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.mktemp("bytecode")))
        yield


@pytest.fixture(params=["interpreted", "compiled"])
def mode(request):
    """Runs a test once with the reference interpreter and once with generated code."""
    return request.param


@pytest.fixture(params=[False, True], ids=["exported", "decomposed"])
def decompose(request):
    """Runs a test once on the graph as exported and once after `run_decompositions()`."""
    return request.param


@pytest.fixture
def driver():
    """The application's side of the emulated GPU."""
    from emulation import Driver

    driver = Driver()
    yield driver
    driver.close()
