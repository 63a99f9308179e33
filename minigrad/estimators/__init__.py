"""BP networks as scikit-learn estimators, which take a table as it is."""

from minigrad.extras import extra

with extra("sklearn", "scikit-learn pandas"):
    from minigrad.estimators.models import BPClassifier, BPRegressor

__all__ = ["BPClassifier", "BPRegressor"]
