import resource
from pathlib import Path

import pytest

MEMORY_CAP = 512 * 2**20


@pytest.fixture(autouse=True)
def _capped_memory():
    """A parser that builds whatever its input asks for meets a MemoryError. The cap is on top of what is in use."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + MEMORY_CAP, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)
