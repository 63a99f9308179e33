"""A year's progress of diabetes: a model is trained, scored, saved, loaded and applied."""

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

import minigrad as mg
from minigrad import metrics, nn, optim, plots


class Model(nn.Module):
    """A network between two scalings. Those are buffers, so they are saved with it."""

    def __init__(self):
        self.net = nn.BPNetwork([10, 4, 1], hidden="tanh", output="linear")
        for name, n in ("x_mean", 10), ("x_std", 10), ("y_mean", 1), ("y_std", 1):
            self.register_buffer(name, np.ones(n))

    def forward(self, x):
        return self.net((x - self.x_mean) / self.x_std) * self.y_std + self.y_mean


X, y = load_diabetes(return_X_y=True, scaled=False)
X, X_test, y, y_test = train_test_split(X, y, random_state=1)

mg.seed(0)
model = Model()
model.x_mean, model.x_std = X.mean(axis=0), X.std(axis=0)
model.y_mean, model.y_std = y.mean(keepdims=True), y.std(keepdims=True)
optimizer = optim.AdamW(model.parameters(), lr=0.003, weight_decay=0.5)
history = mg.fit(
    model,
    X,
    y,
    loss=nn.mse_loss,
    optimizer=optimizer,
    epochs=1000,
    batch_size=32,
    validation=0.2,
    patience=30,
)
print(history)
mg.save("diabetes.npz", model)

loaded = Model()
mg.load("diabetes.npz", loaded)
predicted = loaded(X_test).data
scores = {
    score.__name__: score(y_test, predicted)
    for score in (metrics.mae, metrics.mse, metrics.rmse, metrics.mape, metrics.r2)
}
print(", ".join(f"{name.upper()} {value:.4g}" for name, value in scores.items()))
plots.loss_curve(history).figure.savefig("diabetes-loss.png")
plots.predicted_vs_true(y_test, predicted).figure.savefig("diabetes.png")
