"""A function's arguments from the command line: files and literals."""

from __future__ import annotations

import argparse
import ast
import zipfile
from pathlib import Path
from typing import Any

import pyruntime as rt
from pyruntime.types import StringType, TensorType, Type


def add_call_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("function", help="its name in the file")
    parser.add_argument(
        "arguments",
        nargs="*",
        metavar="ARG",
        help="a .npy file, a .npz file (all its arrays), or a literal such as 2.5 or '[1, 2]'",
    )


def _read_arrays(path: Path, names: tuple[str, ...]) -> list[Any]:
    """An archive's arrays go by `names`, if they have just those, and otherwise in stored order."""
    import numpy as np

    try:
        content = np.load(path, allow_pickle=False)
        if isinstance(content, np.ndarray):
            arrays = [content]
        else:
            with content:
                wanted = names[: len(content.files)]
                order = wanted if set(wanted) == set(content.files) else content.files
                arrays = [content[name] for name in order]
        if not all(isinstance(array, np.ndarray) for array in arrays):
            raise ValueError("it holds files that are not arrays")
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        problem = str(getattr(error, "strerror", None) or error)
        if "pickle" in problem:
            problem = "it holds Python objects, or is no NumPy file; pickles are never loaded"
        raise ValueError(f"cannot read {str(path)!r}: {problem}") from None
    return [array.astype(array.dtype.newbyteorder("="), copy=False) for array in arrays]


def _literal(text: str, wanted: Type | None) -> Any:
    if isinstance(wanted, StringType):
        return text
    try:
        words = {
            "true": True,
            "false": False,
            "null": None,
            "nan": float("nan"),
            "inf": float("inf"),
        }
        value = words[text] if text in words else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
    if not isinstance(wanted, TensorType):
        return value
    import numpy as np

    array = np.array(value)
    if wanted.dtype is None or array.dtype.kind not in "biuf":
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(str(wanted.dtype))
    rounded = converted.dtype.kind in "fc" and np.array_equal(np.isinf(converted), np.isinf(array))
    exact = rounded or np.array_equal(converted, array)
    return converted if exact else array  # for the function to refuse


def read_arguments(function: rt.Function, options: argparse.Namespace) -> list[Any]:
    params, values = function.type.params or (), list[Any]()
    for text in options.arguments:
        wanted = params[len(values)] if len(values) < len(params) else function.type.rest
        if text.lower().endswith((".npy", ".npz")) and not isinstance(wanted, StringType):
            values += _read_arrays(Path(text), function.type.names[len(values) :])
        else:
            values.append(_literal(text, wanted))
    return values


def on_device(value: Any, device: rt.Device) -> Any:
    if isinstance(value, list | tuple):
        return [on_device(item, device) for item in value]
    return rt.Tensor(value).to(device) if hasattr(value, "__dlpack__") else value
