"""A generator learns a ring of eight Gaussians by trying to fool a discriminator."""

import numpy as np
from matplotlib import pyplot as plt

import minigrad as mg
from minigrad import nn, optim

ANGLES = np.arange(8) * np.pi / 4
CENTRES, SPREAD = 2 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]), 0.1


def main(steps=12_000):
    mg.seed(0)
    rng = np.random.default_rng(0)
    G = nn.BPNetwork([16, 64, 64, 2], hidden="relu", output="linear")
    D = nn.BPNetwork([2, 64, 64, 1], hidden="relu", output="linear")
    G_optimizer, D_optimizer = (optim.Adam(net.parameters(), betas=(0.5, 0.99)) for net in (G, D))

    def real(n=256):
        return rng.normal(rng.choice(CENTRES, n), SPREAD)

    def fake(n=256):
        return G(rng.normal(size=(n, 16)))

    slope = mg.grad(lambda x: D(x).sum())
    for step in range(steps):
        G_optimizer.lr = D_optimizer.lr = 0.002 * (1 - step / steps)
        # softplus(−z) is −log sigmoid(z): the cross-entropy of calling a point real.
        x, forged = real(), fake().data
        loss = mg.softplus(-D(x)).mean() + mg.softplus(D(forged)).mean()
        # A penalty on D's slope keeps G from hopping from one mode to the next.
        D_optimizer.zero_grad()
        (loss + 0.3 * (slope(np.vstack([x, forged])) ** 2).mean()).backward()
        D_optimizer.step()
        G_optimizer.zero_grad()
        mg.softplus(-D(fake())).mean().backward()
        G_optimizer.step()

    points = fake(4000).data
    shares = (np.linalg.norm(points[:, None] - CENTRES, axis=2) < 3 * SPREAD).mean(axis=0)
    print("share of the points within 3σ of each centre (0.124 is right):", shares.round(3))
    _, ax = plt.subplots(figsize=(5, 5), layout="constrained")
    ax.scatter(*real(1000).T, s=6, color="0.7", label="real")
    ax.scatter(*points[:1000].T, s=3, label="generated")
    ax.set(aspect="equal", xlabel="x₁", ylabel="x₂", title="A GAN on eight Gaussians")
    ax.legend(loc="center", markerscale=3)
    ax.figure.savefig("gan.png")
    return shares


if __name__ == "__main__":
    main()
