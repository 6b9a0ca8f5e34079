from contextlib import suppress

import pytest

from soac.runtime import open_device, synchronize


@pytest.fixture
def dev(gpu):
    """The runtime's object for each GPU under test. No failure is pending before a test, and none may be after it."""
    with suppress(Exception):
        synchronize()
    yield open_device(gpu)
    synchronize()
