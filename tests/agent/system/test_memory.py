import mmap
import os
import platform

import psutil
import pytest

from edgectl_agent.system import memory

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="It needs glibc.")


@pytest.mark.parametrize("access", [mmap.ACCESS_READ, mmap.ACCESS_COPY])
def test_letting_go_of_a_file_frees_its_pages_and_loses_nothing(tmp_path, access):
    (path := tmp_path / "a model").write_bytes(content := os.urandom(1 << 20))
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=access) as mapped:
        if is_changed := access == mmap.ACCESS_COPY:
            mapped[:] = content = content[::-1]
        assert mapped[:] == content
        memory.let_go_of(path)
        (held,) = (each.rss for each in psutil.Process().memory_maps() if each.path == str(path))
        assert (held, mapped[:]) == (len(content) * is_changed, content)
