"""BP networks as scikit-learn estimators, which take a table as it is."""

from minigrad.extras import extra
from minigrad.migration.formats import publish

with extra("sklearn", "scikit-learn pandas"):
    from minigrad.estimators.members import ReluAndTanh
    from minigrad.estimators.models import BPClassifier, BPRegressor
    from minigrad.estimators.targets import Heads

__all__ = ["BPClassifier", "BPRegressor", "Heads", "ReluAndTanh"]

publish(__name__, [BPClassifier, BPRegressor, Heads, ReluAndTanh])
