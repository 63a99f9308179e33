// The run: its numbers and its samples. Whatever computes is in `stages`, which is generated.

const sizeOf = shape => shape.reduce((a, b) => a * b, 1);
const range = n => Array.from({ length: n }, (_, i) => i);
const copies = arrays => arrays.map(x => x.slice());
const NOTHING = new Float64Array(0);

/** Every weight has a number: its place when all parameters are laid end to end. */
const places = data.weights.flatMap((p, parameter) =>
  range(sizeOf(p.shape)).map(entry => ({ parameter, entry })),
);

/** The input, then the layers. A dense one has `weight[j][i]`, and maybe `bias[j]`: such numbers. */
const columns = [{ name: "input", shape: data.shape, parameters: [] }, ...data.layers];
for (const column of columns) column.size = sizeOf(column.shape);
if (data.squash) {
  const last = columns.at(-1);
  last.activation = [data.squash, last.activation].filter(Boolean).join("∘");
}

/** Its message is a key of `words`. */
class NotFinite extends Error {}

const session = {
  shuffles: false,
  // A large model is measured on evenly spaced rows, so that the page stays lively.
  stride: Math.ceil((data.X.length * data.work) / 4e6),

  reset() {
    const rate = this.state && this.rate;
    this.state = data.start.map(x => Float64Array.from(x)); // the weights, the rate, all else
    this.rate = rate ?? this.rate;
    this.generators = seeds;
    [this.X, this.y] = [copies(data.X), copies(data.y)];
    this.order = range(this.X.length);
    this.arrange();
    this.updates = this.position = 0;
    [this.losses, this.gap] = [[], 1];
    this.measure();
  },

  get rate() {
    return this.state[data.weights.length][0];
  },
  set rate(value) {
    this.state[data.weights.length][0] = value;
  },
  get row() {
    return this.order[this.position];
  },
  set row(row) {
    this.position = this.order.indexOf(row);
  },
  get epoch() {
    return Math.floor(this.updates / this.X.length);
  },

  weight(w, state = this.state) {
    return state[places[w].parameter][places[w].entry];
  },
  setWeight(w, value) {
    this.state[places[w].parameter][places[w].entry] = value;
  },

  /** Run a generated function. It changes nothing but its own copy of the generators. */
  call(name, x, y, seed = NOTHING) {
    const generators = this.generators.map(generator => ({ ...generator }));
    const stage = stages[Math.min(this.updates, stages.length - 1)];
    return [stage[name]([...this.state, x, y, seed], generators), generators];
  },

  predict(x) {
    return this.call("evaluate", x, this.y[0])[0][1];
  },

  /** Return all that the next update computes, without making it. */
  inspect() {
    const [x, y] = [this.X[this.row], this.y[this.row]];
    const [error, ...rest] = copies(this.call("inspect", x, y)[0]);
    const grads = rest.splice(0, data.weights.length);
    const layers = data.layers.map(() => {
      const [z, a, delta, back, slope] = rest.splice(0, 5);
      return { z, a, delta, back, slope };
    });
    const next = copies(this.call("train", x, y)[0]);
    return { y, error: error[0], grads, next, layers: [{ a: x }, ...layers] };
  },

  /** Return ∂z/∂w for one unit of the layer that has the weight `w`. */
  slope(unit, w) {
    const seed = new Float64Array(Math.max(...data.layers.map(layer => layer.size)));
    seed[unit] = 1;
    const [results] = this.call("inspect", this.X[this.row], this.y[this.row], seed);
    return this.weight(w, results.slice(-data.weights.length));
  },

  update() {
    const [next, generators] = this.call("train", this.X[this.row], this.y[this.row]);
    if (!next.every(x => x.every(Number.isFinite))) {
      const { error, grads } = this.inspect();
      const hasNoSlope = Math.abs(error) < 1e15 && grads.some(x => x.some(Number.isNaN));
      throw new NotFinite(hasNoSlope ? "noSlope" : "diverged");
    }
    if (this.updates < stages.length) this.state = next.map(x => Float64Array.from(x));
    else next.forEach((x, i) => this.state[i].set(x));
    this.generators = generators;
    this.updates++;
    this.position = (this.position + 1) % this.X.length;
    if (!this.position && this.shuffles) this.arrange();
    if (this.updates % (this.X.length * this.gap) === 0) this.measure();
  },

  arrange() {
    const keys = this.order.map((_, row) => (this.shuffles ? Math.random() : row));
    this.order.sort((a, b) => keys[a] - keys[b]);
  },

  loss() {
    let total = 0,
      count = 0;
    for (let row = 0; row < this.X.length; row += this.stride, count++) {
      total += this.call("evaluate", this.X[row], this.y[row])[0][0][0];
    }
    return total / count;
  },

  /** Add a point to the loss curve, which is thinned out as it grows. */
  measure() {
    this.losses.push([this.epoch, this.loss()]);
    if (this.losses.length > 600) {
      this.gap *= 2;
      this.losses = this.losses.filter(([epoch]) => epoch % this.gap === 0);
    }
  },
};
