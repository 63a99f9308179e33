"""Pins what the installed minigrad stores: `python -m tests.stored.write FOLDER`.

Run it once for each new format. A folder that has been written is never written again.
"""

import json
import pickle
import sys
from dataclasses import asdict
from pathlib import Path

import minigrad as mg
from minigrad import optim
from tests.stored import models


def main(folder):
    folder.mkdir(exist_ok=True)
    mg.seed(0)
    tensors, modules, history = models.tensors(), models.modules(), models.history()
    pairs = {name: models.in_training(name) for name in models.OPTIMIZERS}
    runs = {name: models.scheduled(name) for name in models.SCHEDULES}
    for name, run in runs.items():
        models.follow(*run)
        mg.save(folder / f"scheduled-{name}.npz", *run)
    for name, x, protocol in [
        ("tensors", tensors, 0),
        ("modules", modules, 4),
        ("training", pairs, 5),
        ("scheduled", runs, 4),
        ("history", history, 2),
        ("compiled", mg.compile(models.cube), 4),
    ]:
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(x, protocol))
    for name in "Conv2d", "MultiheadAttention", "float32", "own":
        mg.save(folder / f"module-{name}.npz", modules[name][0])
    for name, pair in pairs.items():
        mg.save(folder / f"training-{name}.npz", *pair)

    expected = {"history": asdict(history), "outputs": {}, "weights": {}, "trained on": {}}
    for name, (model, *args) in modules.items():
        expected["outputs"][name] = models.output(model, *args).tolist()
        expected["weights"][name] = models.train(model, optim.SGD(model.parameters(), 0.1), *args)
    for name, pair in pairs.items():
        expected["trained on"][name] = models.train(*pair, models.rows(3, 4))
    expected["scheduled"] = {name: models.follow(*run) for name, run in runs.items()}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
