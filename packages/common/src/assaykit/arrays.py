"""Arrays and their description in one safetensors file. Needs the extra `arrays`."""

from collections.abc import Collection, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from . import artifacts
from .errors import InputError

Content = TypeVar("Content")


def save_arrays(
    path: str | PathLike[str],
    format: str,
    arrays: Mapping[str, NDArray[Any]],
    content: Mapping[str, object],
) -> None:
    """Write atomically. `content` is kept as JSON, under a `format` such as `"name.probe/1"`."""
    # safetensors silently scrambles an array that is not in C order.
    ordered = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    metadata = {"assaykit": artifacts.to_json_line({"format": format, **content}).decode()}
    artifacts.write_bytes(path, safetensors.numpy.save(ordered, metadata))


def load_arrays(
    path: str | PathLike[str],
    format: str,
    shape: type[Content],
    names: Collection[str] | None = None,
) -> tuple[dict[str, NDArray[Any]], Content]:
    """The arrays, or only those in `names`, and the content checked against `shape`."""
    kind = format.partition("/")[0]
    try:
        with Path(path).open("rb") as start:
            head = start.read(9)
        if head[8:] != b"{" and head.startswith((b"\x80", b"PK\x03\x04")):
            raise InputError(f"{path} is a pickle or zip file, which is never opened: not {kind}")
        with safetensors.safe_open(path, framework="numpy") as file:
            described = (file.metadata() or {}).get("assaykit", "").encode()
            content = artifacts.decode_json(path, described, format, shape)
            return {
                n: file.get_tensor(n) for n in (file.keys() if names is None else names)
            }, content
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (safetensors.SafetensorError, TypeError) as error:
        raise InputError(f"{path} is damaged, or not a {kind} file: {error}") from None
