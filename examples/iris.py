"""Fisher's irises with a 4-5-3 network. The data comes with scikit-learn."""

import numpy as np
from matplotlib import pyplot as plt
from sklearn.datasets import load_iris

import minigrad as mg
from minigrad import metrics, nn, optim, plots

iris = load_iris()
X, y = iris.data, iris.target
order = np.random.RandomState(116).permutation(len(X))
train, test = order[:-30], order[-30:]
X = (X - X[train].min(axis=0)) / np.ptp(X[train], axis=0)  # by the training rows' range only

mg.seed(0)
net = nn.BPNetwork([4, 5, 3], hidden="relu", output="softmax")
history = mg.fit(
    net,
    X[train],
    y[train],
    loss=nn.cross_entropy,
    optimizer=optim.SGD(net.parameters(), lr=0.1),
    epochs=300,
    batch_size=32,
    validation=(X[test], y[test]),  # only watched: nothing is chosen by it
)

probabilities = net(X[test]).data
predicted = probabilities.argmax(axis=1)
confusion = metrics.confusion_matrix(y[test], predicted)
print(f"test loss {history.val_loss[-1]:.4f}, accuracy {metrics.accuracy(y[test], predicted):.3f}")
print("true class by row, predicted by column:", confusion, sep="\n")

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
plots.loss_curve(history, ax=left)
plots.confusion_matrix(y[test], predicted, names=iris.target_names, ax=middle)
plots.roc_curve(y[test], probabilities, names=iris.target_names, ax=right)
figure.savefig("iris.png")
