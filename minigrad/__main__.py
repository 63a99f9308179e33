"""A guided tour of back-propagation, on a worked example small enough to check by hand."""

import argparse
import io
import sys
import textwrap
from pathlib import Path

import numpy as np

import minigrad as mg
from minigrad import worked_example as example
from minigrad.chain.picture import NoRendererError

NEAR = 0.01
MOST_STEPS = 10_000


def show_forward(values: dict[str, mg.Tensor]) -> None:
    print("A 2-3-2 sigmoid network with weights w1 to w12, and E = ½ Σ (output − target)².")
    print(f"Inputs {example.INPUTS}, targets {example.TARGETS}, learning rate {example.RATE}.")
    print("\n1. Forward\n")
    for name, value in values.items():
        print(f"   {name:>2} = {value:.9f}")


def show_first_step(weights: dict[str, mg.Tensor], error: mg.Tensor) -> None:
    start = [w.item() for w in weights.values()]
    error.backward()
    mg.optim.SGD(weights.values(), lr=example.RATE).step()
    checks = np.array([example.by_hand(start)[1], example.finite_differences(start)])
    grads = np.array([[w.grad for w in weights.values()], *checks])
    updated = np.array([[w.item() for w in weights.values()], *(start - example.RATE * checks)])

    for title, table in ("2. Backward: ∂E/∂w", grads), ("3. Update: w − rate × ∂E/∂w", updated):
        print(
            f"\n{title}\n\n{'':6}{'start':>8}{'minigrad':>16}{'delta rule':>16}{'finite diff.':>16}"
        )
        for name, value, row in zip(weights, start, table.T, strict=True):
            print(f"{name:>6}{value:8.2f}" + "".join(f"{number:#16.9g}" for number in row))
        exact, approximate = np.abs(table[1:] - table[0]).max(axis=1)
        print(f"\n   largest gap: {exact:.0e} to the delta rule, {approximate:.0e} to differences")


def train(weights: dict[str, mg.Tensor]) -> None:
    print(f"\n4. Repeat until both outputs are within {NEAR} of their targets\n")
    optimizer = mg.optim.SGD(weights.values(), lr=example.RATE)
    for step in range(1, MOST_STEPS + 1):
        *_, o1, o2, error = example.forward(weights).values()
        done = np.allclose([o1.item(), o2.item()], example.TARGETS, rtol=0, atol=NEAR)
        if done or step in (1, 10, 100, 1000, MOST_STEPS):
            print(f"   after step {step:>4}: o1 = {o1:.4f}, o2 = {o2:.4f}, E = {error:.3g}")
        if done:
            return
        error.backward()
        optimizer.step()


def show_chain_rule(error: mg.Tensor, weight: mg.Tensor) -> None:
    print(f"\n5. Why the first gradient of {weight.name} was what it was\n")
    print(textwrap.indent(str(mg.explain(error, wrt=weight)), "   "))


def save_pictures(error: mg.Tensor, weight: mg.Tensor, folder: Path) -> None:
    print("\n6. Look\n")
    paths, whole = mg.draw(error, wrt=weight), mg.draw(error)
    try:
        print(f"   {paths.save(folder / 'chain-rule.svg')}: the paths from {weight.name} to E")
        print(f"   {paths.save(folder / 'walk.html')}: the same, step by step in a browser")
        print(f"   {whole.save(folder / 'graph.svg')}: the whole network")
    except NoRendererError as missing:
        saved = paths.save(folder / "chain-rule.dot"), whole.save(folder / "graph.dot")
        print(f"   wrote only {saved[0]} and {saved[1]}, because {missing}")


def save_playground(folder: Path) -> None:
    print("\n7. Play\n")
    net = mg.nn.BPNetwork([2, 3, 1], rng=0)
    X, y = [[1, 1], [1, 0], [0, 1], [0, 0]], [0, 1, 1, 0]
    sgd = mg.optim.SGD(net.parameters(), lr=2)
    page = mg.playground(net, X, y, loss=mg.nn.squared_error, optimizer=sgd)
    print(f"   {page.save(folder / 'playground.html')}: train a network on XOR, live in a browser")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m minigrad", description=__doc__)
    parser.add_argument(
        "--out", type=Path, default="minigrad-tour", metavar="DIR", help="default: %(default)s"
    )
    weights = example.starting_weights()
    parser.add_argument(
        "--wrt",
        choices=weights,
        default="w1",
        metavar="WEIGHT",
        help="the weight whose chain rule is shown, w1 to w12; default: %(default)s",
    )
    options = parser.parse_args()
    try:
        options.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make the folder {options.out}: {error.strerror}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a redirected stdout on Windows has no ∂

    values = example.forward(weights)
    show_forward(values)
    show_first_step(weights, values["E"])
    train(weights)
    show_chain_rule(values["E"], weights[options.wrt])
    save_pictures(values["E"], weights[options.wrt], options.out)
    save_playground(options.out)


if __name__ == "__main__":
    main()
