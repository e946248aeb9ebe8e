"""System calls that Python does not wrap."""

import ctypes
import os


def call(function: str, *arguments: int | bytes) -> int:
    """Raises `OSError` as `os` would. Numbers go as whole words, which variadic functions need."""
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    if (result := getattr(ctypes.CDLL(None, use_errno=True), function)(*words)) < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result
