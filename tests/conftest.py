import os

import matplotlib
import pytest
from hypothesis import HealthCheck, settings
from matplotlib import pyplot

import minigrad as mg
from minigrad.compiler import replay
from tests.browser import tab, visit  # noqa: F401 (fixtures)

matplotlib.use("agg")

patient = {"deadline": None, "database": None, "suppress_health_check": [HealthCheck.too_slow]}
settings.register_profile("quick", max_examples=25, derandomize=True, **patient)
settings.register_profile("thorough", max_examples=500, derandomize=False, **patient)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(autouse=True)
def _clean_slate():
    mg.seed(0)
    yield
    pyplot.close("all")


@pytest.fixture
def only_native(monkeypatch):
    """Takes away the NumPy code that a native program falls back on."""
    monkeypatch.setattr(replay, "code_for", lambda *_: (str, ["raise RunEagerly"]))


@pytest.fixture(params=["numpy", "native"])
def backend(request):
    if request.param == "native":
        request.getfixturevalue("only_native")
    return request.param
