"""How far off a prediction may be, by the errors on rows that were held out."""

from dataclasses import dataclass
from numbers import Real

import numpy as np


@dataclass
class Residuals:
    sizes: np.ndarray  # a row for each held-out one, and a column for each target, in its units
    weights: np.ndarray | None
    worth: float | None = None  # in independent rows of equal weight; older files lack it
    kind: str = "residuals"

    def reach(self, coverage: float) -> np.ndarray:
        """Return for each target the size that this share of new errors stays within."""
        if not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise ValueError(
                f"coverage must be a share between 0 and 1, such as 0.9, not {coverage!r}"
            )
        # A new error is as likely to fall into one gap between the known ones as into any other.
        count = len(self.sizes)
        if (count + 1) * coverage > count + 1e-9:
            raise ValueError(
                f"the {count:,} rows that were held out give a coverage of at most "
                f"{count / (count + 1):.4g}, not {coverage}: ask for less, or fit on more rows"
            )
        share = min(coverage * (1 + 1 / (self.worth or count) - 1e-12), 1)
        return np.asarray(
            np.quantile(self.sizes, share, 0, method="inverted_cdf", weights=self.weights)
        )
