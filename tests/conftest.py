import os

import matplotlib
import pytest
from hypothesis import HealthCheck, settings
from matplotlib import pyplot

import minigrad as mg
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
