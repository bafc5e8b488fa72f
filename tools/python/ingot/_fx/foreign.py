"""What compiling gives for processors other than this one."""

import os
from types import MappingProxyType
from typing import Any, NoReturn

from .. import _compiler
from .._native import Error
from .._serve.conversion import Array
from .._serve.model import encode_path


class ForeignModel:
    """An artifact that can be saved here, and run only elsewhere."""

    def __init__(self, artifact: Array, metadata: dict[str, str], provenance: dict[str, str]) -> None:
        self._artifact = artifact
        self.metadata, self.provenance = MappingProxyType(metadata), MappingProxyType(provenance)

    def save(self, path: str | os.PathLike[str]) -> None:
        _compiler.save_artifact(self._artifact, encode_path(path))

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Error(
            f"this machine cannot run the artifact, which was compiled with {self.provenance['options']}; "
            "save it, and load it on such a processor"
        )
