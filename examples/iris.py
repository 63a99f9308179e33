"""Fisher's irises with a 4-5-3 network. The data comes with scikit-learn."""

import numpy as np
from sklearn.datasets import load_iris

import minigrad as mg
from minigrad import nn, optim

X, y = load_iris(return_X_y=True)
order = np.random.RandomState(116).permutation(len(X))
train, test = order[:-30], order[-30:]
X = (X - X[train].min(axis=0)) / np.ptp(X[train], axis=0)  # by the training rows' range only

net = nn.BPNetwork([4, 5, 3], hidden="relu", output="softmax", rng=0)
optimizer = optim.SGD(net.parameters(), lr=0.1)
for epoch in range(1, 301):
    for start in range(0, len(train), 32):
        batch = train[start : start + 32]
        optimizer.zero_grad()
        nn.cross_entropy(net.logits(X[batch]), y[batch]).backward()
        optimizer.step()
    if epoch % 50 == 0:
        print(f"epoch {epoch:3}: loss {nn.cross_entropy(net.logits(X[train]), y[train]):.4f}")

with mg.no_grad():
    test_loss = nn.cross_entropy(net.logits(X[test]), y[test])
    predicted = net(X[test]).argmax(axis=1)
confusion = np.zeros((3, 3), int)
np.add.at(confusion, (y[test], predicted), 1)
print(f"test loss {test_loss:.4f}, {confusion.trace()} of {len(test)} right")
print("true class by row, predicted by column:", confusion, sep="\n")
