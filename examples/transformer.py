"""A causal transformer learns to continue Python's own documentation, character by character."""

from pydoc_data.topics import topics

import numpy as np

import minigrad as mg
from minigrad import nn, optim

CONTEXT, WIDTH = 32, 64


class Block(nn.Module):
    def __init__(self):
        self.norm, self.attend = nn.LayerNorm(WIDTH), nn.MultiheadAttention(WIDTH, num_heads=4)
        self.mix = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.ReLU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x):
        y = self.norm(x)
        x = x + self.attend(y, y, y, is_causal=True, need_weights=False)[0]
        return x + self.mix(x)


class Transformer(nn.Module):
    def __init__(self, letters):
        self.letter, self.place = nn.Embedding(letters, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.body = nn.Sequential(Block(), Block(), nn.LayerNorm(WIDTH), nn.Linear(WIDTH, letters))

    def forward(self, text):
        return self.body(self.letter(text) + self.place(np.arange(text.shape[-1])))


def bigram_loss(train, test, letters):
    counts = np.full((letters, letters), 0.1)
    np.add.at(counts, (train[:-1], train[1:]), 1)
    return -np.log(counts / counts.sum(axis=1, keepdims=True))[test[:, :-1], test[:, 1:]].mean()


def main(steps=2500):
    mg.seed(0)
    rng = np.random.default_rng(0)
    # Topics repeat each other's paragraphs, which must not land on both sides of the split.
    paragraphs = {" ".join(p.split()) for topic in topics.values() for p in topic.split("\n\n")}
    text = "\n".join(rng.permutation(np.array(sorted(paragraphs), object)))
    alphabet, codes = np.unique(list(text), return_inverse=True)
    test, train = codes[: 600 * (CONTEXT + 1)].reshape(600, -1), codes[600 * (CONTEXT + 1) :]

    model = Transformer(len(alphabet)).astype(np.float32)
    optimizer = optim.AdamW(model.parameters())
    for step in range(steps):
        optimizer.lr = 0.008 * (1 - step / steps)
        x = train[rng.integers(len(train) - CONTEXT, size=(32, 1)) + np.arange(CONTEXT + 1)]
        nn.cross_entropy(model(x[:, :-1]), x[:, 1:]).backward()
        optimizer.step()

    with mg.no_grad():
        loss = nn.cross_entropy(model(test[:, :-1]), test[:, 1:]).item()
        sample = list(np.searchsorted(alphabet, list("The ")))
        for _ in range(300):
            logits = model(np.array(sample[-CONTEXT:])).data[-1]
            sample.append(np.argmax(logits / 0.7 + rng.gumbel(size=len(logits))))  # a softmax draw
    bigram = bigram_loss(train, test, len(alphabet))
    print(f"held-out loss {loss:.3f}; a bigram model's is {bigram:.3f}\n")
    print("".join(alphabet[sample]))
    return loss, bigram


if __name__ == "__main__":
    main()
