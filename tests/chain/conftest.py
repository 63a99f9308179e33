import shutil
import sys

import pytest

from minigrad import worked_example


@pytest.fixture(params=["dot", "pygraphviz"])
def renderer(request, monkeypatch):
    if request.param == "pygraphviz":
        monkeypatch.setenv("PATH", "")
    elif shutil.which("dot"):
        monkeypatch.setitem(sys.modules, "pygraphviz", None)
    else:
        pytest.skip("Graphviz's dot program is not on PATH")


@pytest.fixture
def worked():
    """The worked example's tensors by name."""
    weights = worked_example.starting_weights()
    return weights | worked_example.forward(weights)
