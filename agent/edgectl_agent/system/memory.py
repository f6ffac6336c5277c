"""What this process holds on to of the memory that it is done with. Only with glibc."""

import ctypes
import mmap
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3

_libc = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_libc, "malloc_trim")


def keep_between_requests() -> None:
    """Or glibc may return a picture's buffers after each request, and fault them in again."""
    if _IS_GLIBC:
        _libc.mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        _libc.mallopt(_M_TRIM_THRESHOLD, 8 << 20)


def give_back() -> None:
    """Or the process would stay as large as a crowd or a large body once made it."""
    if _IS_GLIBC:
        _libc.malloc_trim(0)


def let_go_of(file: Path) -> None:
    """Of the pages that were read through a mapping of it. Those still needed come back on use.

    A runtime that has repacked its weights reads them no more, yet they would count as ours.
    """
    if not _IS_GLIBC:
        return
    name = bytes(file.resolve())
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        addresses, permissions, *_, mapped = line.split(maxsplit=5)
        if mapped == name and permissions.startswith(b"r--"):
            start, end = (int(address, 16) for address in addresses.split(b"-"))
            _libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)
