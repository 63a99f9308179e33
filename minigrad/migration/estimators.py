"""The estimators of minigrad 0.1.0, which held private objects and scikit-learn's transformers."""

from collections.abc import Iterator
from typing import Any

import numpy as np


class Record:
    """Stands for an object of that version, and only holds its attributes."""


def estimator(state: dict[str, Any]) -> dict[str, Any]:
    if "_inputs" not in state or "_target_names" in state:  # unfitted, or a subclass's own format
        return state
    state = dict(state)
    inputs, targets = vars(state.pop("_inputs")), vars(state.pop("_targets"))
    if scaler := targets.get("scaler"):
        deviation = np.where(scaler.var_ > 0, scaler.scale_, 0)
        targets = {"kind": "quantities", "mean": scaler.mean_, "deviation": deviation}
    else:
        targets = {"kind": "classes"} | {key: targets[key] for key in ("classes", "small_loss")}
    fitted = {
        "columns": list(inputs["columns"]),
        "encoders": list(_encoders(inputs)),
        "targets": targets,
        "target_names": [],
        "by_name": state.pop("_by_name"),
        "is_flat": state.pop("_is_flat"),
    }
    return state | {"table reading": fitted}


def _encoders(old: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the encoders whose inputs were kept. Only those had names."""
    varies, names = iter(old["varies"]), iter(old["names"])
    for fields in [*_of_numbers(old), *_of_text(old)]:
        width = len(set(fields["places"].values())) if "places" in fields else 1
        if kept := [next(names) for _ in range(width) if next(varies)]:
            yield fields | {"names": kept}


# How often cells were missing or rare, and how far values reached, was not stored: the guesses
# below only decide when a prediction gets a warning.
def _of_numbers(old: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if not old["numeric"]:
        return
    units, tails, scaler = (step for _, step in old["scaler"].steps)
    flagged = old["imputer"].indicator_.features_
    for k, key in enumerate(old["numeric"]):
        mean, deviation, bulk = scaler.mean_[k], scaler.scale_[k], tails.bulks_.get(k)
        yield {
            "kind": "scaled",
            "key": key,
            "blank": 0.5 if k in flagged else 0.0,
            "median": old["imputer"].statistics_[k],
            "unit": units.scale_[k],
            "bulk": bulk,
            "mean": mean,
            "deviation": deviation,
            "usual": (-5.0, 5.0) if bulk else (mean - 100 * deviation, mean + 100 * deviation),
        }
    for k in flagged:
        yield {"kind": "flag", "key": old["numeric"][k]}


def _of_text(old: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for k, key in enumerate(old["text"]):
        known, rare = old["encoder"].categories_[k], old["encoder"].infrequent_categories_[k]
        rare = set(() if rare is None else rare)
        common = [x for x in known if x not in rare]
        places = dict.fromkeys(known, len(common)) | {x: place for place, x in enumerate(common)}
        yield {
            "kind": "one-hot",
            "key": key,
            "blank": 0.5 if "" in places else 0.0,
            "novel": 0.5 if len(known) > 10 else 0.1,
            "places": places,
            "apart": [],
        }
