"""Objects that live in processes of their own, so that a crash or a thread pool affects no other engine."""

import contextlib
import gc
import importlib
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, Self, cast

_NO_TELEMETRY = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}
_EXIT_SECONDS = 10
_LONGEST_MESSAGE = 300


class EngineError(Exception):
    """An engine could not run a model, or gave a wrong answer."""


@dataclass(frozen=True)
class _Ended:
    status: int | None


def _describe(error: Exception) -> EngineError:
    return EngineError(" ".join(str(error).split())[:_LONGEST_MESSAGE] or type(error).__name__)


def _serve(connection: Connection, target: Any) -> None:
    with contextlib.suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while request := connection.recv():
            method, arguments = request
            try:
                reply = getattr(target, method)(*arguments)
            except Exception as error:
                reply = _describe(error)
            connection.send(reply)


def _live(connection: Connection, create: Callable[[], Any]) -> None:
    _serve(connection, create())
    # A forked process skips destructors at exit, and AOTInductor's removes a copy of the weights.
    gc.collect()


def _host(connection: Connection, modules: list[str]) -> None:
    os.environ.update(_NO_TELEMETRY)
    # Without this module, OpenVINO uses a stub that sends nothing.
    sys.modules["openvino_telemetry"] = cast(Any, None)
    # Standard output is the report's.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    with contextlib.suppress(EOFError, ConnectionError, KeyboardInterrupt):
        for module in modules:
            # The engine that needs a missing library will fail, and say so.
            with contextlib.suppress(ImportError):
                importlib.import_module(module)
        # Otherwise each child's first collection would walk, and so copy, all of this process's objects.
        gc.freeze()
        while True:
            child = multiprocessing.get_context("fork").Process(
                target=_live, args=(connection, connection.recv())
            )
            child.start()
            child.join()
            connection.send(_Ended(child.exitcode))
    # Tearing PyTorch's modules down takes a second.
    os._exit(0)


class Host:
    """Imports libraries once, and then forks a fresh process for each object, one at a time."""

    def __init__(self, modules: Iterable[str]) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_host, args=(theirs, [*modules]))
        self._process.start()
        self._alive = False
        theirs.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._connection.close()
        self._process.join(_EXIT_SECONDS)
        self._process.kill()
        self._process.join()

    @contextlib.contextmanager
    def holding(self, create: Callable[[], Any]) -> Iterator[Self]:
        """While the block lasts, `call` reaches the object that `create` makes."""
        self._connection.send(create)
        self._alive = True
        try:
            yield self
        finally:
            if self._alive:
                self._connection.send(None)
                while not isinstance(self._connection.recv(), _Ended):
                    pass

    def ask(self, method: str, *arguments: Any) -> None:
        if not self._alive:
            raise EngineError("its process has ended")
        self._connection.send((method, arguments))

    def answer(self) -> Any:
        reply = self._connection.recv()
        if isinstance(reply, _Ended):
            self._alive = False
            raise EngineError(f"its process ended with status {reply.status}")
        if isinstance(reply, EngineError):
            raise reply
        return reply

    def call(self, method: str, *arguments: Any) -> Any:
        self.ask(method, *arguments)
        return self.answer()
