"""Tunes the C library's allocator and Python's garbage collector for a service whose state is large."""

import gc

_M_MMAP_THRESHOLD = -3  # This is its number in glibc's malloc.h.
LARGE_BYTES = 1024 * 1024


def return_large_buffers() -> None:
    """Otherwise glibc learns to put buffers of up to 32 MiB on its heap, which stays that large once they are freed."""
    import ctypes
    import platform

    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, LARGE_BYTES)


def collect_garbage_rarely() -> None:
    """The state is millions of objects with no cycles among them, and all work stops while they are scanned."""
    gc.set_threshold(50_000, 20, 100)
