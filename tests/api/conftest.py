import numpy as np
import pytest

import soac


@pytest.fixture
def interp():
    """For what only the front end decides, the interpreter is the quickest judge."""
    with soac.device("interp"), np.errstate(all="ignore"):
        yield


@pytest.fixture
def compiled(device):
    """Each device under test that traces."""
    if device == "python":
        pytest.skip("the python device does not trace")
    return device


@pytest.fixture(params=["python", "interp"])
def judge(request):
    """The plain loops and the traced program in turn: for the many cases that would be slow to compile."""
    with soac.device(request.param), np.errstate(all="ignore"):
        yield
