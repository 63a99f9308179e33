"""One step of back-propagation in a 2-3-2 sigmoid network, number by number."""

import minigrad as mg

l1, l2 = 5.0, 10.0  # inputs
t1, t2 = 0.01, 0.99  # targets
b1, b2 = 0.35, 0.65  # one fixed bias for each layer
weights = [mg.scalar((i + 1) / 20, f"w{i}") for i in range(1, 13)]  # 0.10, 0.15, ..., 0.65
w1, w2, w3, w4, w5, w6, w7, w8, w9, w10, w11, w12 = weights

h1 = mg.sigmoid(w1 * l1 + w2 * l2 + b1)
h2 = mg.sigmoid(w3 * l1 + w4 * l2 + b1)
h3 = mg.sigmoid(w5 * l1 + w6 * l2 + b1)
o1 = mg.sigmoid(w7 * h1 + w9 * h2 + w11 * h3 + b2)
o2 = mg.sigmoid(w8 * h1 + w10 * h2 + w12 * h3 + b2)
E = 0.5 * (o1 - t1) ** 2 + 0.5 * (o2 - t2) ** 2
print(f"h = {h1:.9f}, {h2:.9f}, {h3:.9f}   o = {o1:.9f}, {o2:.9f}   E = {E:.9f}")

E.backward()  # every gradient is known before any weight changes
for w in weights:
    w.data -= 0.5 * w.grad
    print(f"{w.name:>3}: gradient {w.grad: .11f}, new value {w:.9f}")
