"""The memory of a set of processes, with each page counted once. Linux 5.3 or later."""

import mmap
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

_PRESENT_FILE_PAGE = np.uint64(1 << 63 | 1 << 61)


def resident_bytes(pids: Sequence[int]) -> int:
    """Their PSS, were nothing else running. Servers that run together would share libraries."""
    file_pages = {page for pid in pids for page in _file_pages(pid)}
    return len(file_pages) * mmap.PAGESIZE + sum(map(_anonymous_bytes, pids))


def _anonymous_bytes(pid: int) -> int:
    summary = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(re.search(r"Pss_Anon: +(\d+)", summary)[1]) * 1024


def _file_pages(pid: int) -> Iterator[tuple[str, str, int]]:
    """Shared memory counts as a file."""
    with Path(f"/proc/{pid}/pagemap").open("rb", buffering=0) as pagemap:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            addresses, _, offset, device, inode, *_ = line.split()
            if inode == "0":
                continue
            places = (*addresses.split("-"), offset)
            start, end, first = (int(place, 16) // mmap.PAGESIZE for place in places)
            pagemap.seek(start * 8)
            flags = np.frombuffer(pagemap.read((end - start) * 8), np.uint64)
            present = np.flatnonzero(flags & _PRESENT_FILE_PAGE == _PRESENT_FILE_PAGE)
            yield from ((device, inode, first + page) for page in present.tolist())
