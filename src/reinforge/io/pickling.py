"""Pickling users' classes and functions for another process."""

import io
import marshal
from types import CodeType
from typing import Any

import cloudpickle


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):
            # cloudpickle drops the file's name, and a traceback would not show the user's line.
            # Version 2 gives equal bytes for equal code.
            return marshal.loads, (marshal.dumps(obj, 2),)
        return super().reducer_override(obj)


def pack(value: Any) -> bytes:
    """Pickle `value`, with any classes and functions that cannot be imported by name."""
    with io.BytesIO() as buffer:
        _Pickler(buffer).dump(value)
        return buffer.getvalue()
