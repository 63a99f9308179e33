// What generated programs call. Arrays are flat, in C order.

/** Return `(values, generators) => outputs`. The next call overwrites those outputs. */
function program(inputs, steps, outputs) {
  return (values, generators) => {
    for (let i = 0; i < inputs.length; i++) inputs[i].set(values[i]);
    for (const step of steps) step(generators);
    return outputs;
  };
}

function matmul(out, a, aStarts, b, bStarts, rows, terms, columns) {
  for (let at = 0, s = 0; s < aStarts.length; s++) {
    for (let i = 0; i < rows; i++) {
      for (let j = 0; j < columns; j++) {
        const row = aStarts[s] + i * terms,
          column = bStarts[s] + j;
        let sum = 0;
        for (let k = 0; k < terms; k++) sum += a[row + k] * b[column + k * columns];
        out[at++] = sum;
      }
    }
  }
}

/** Python would have raised here, or have taken another branch than the recorded one. */
function demand(truth) {
  if (!truth) throw new RangeError("a value is out of range");
}

function wrap(index, length) {
  demand(index >= -length && index < length);
  return index < 0 ? index + length : index;
}

const power = (a, b) => (a === 1 ? 1 : b === 2 ? a * a : a ** b);
const exponent = x => (x && Number.isFinite(x) ? Math.floor(Math.log2(Math.abs(x))) + 1 : 0);
const remainder = (a, b) => (a % b !== 0 && a < 0 !== b < 0 ? (a % b) + b : a % b);
const logaddexp = (a, b) =>
  a === b ? a + Math.LN2 : Math.max(a, b) + Math.log1p(Math.exp(-Math.abs(a - b)));

/** NumPy's PCG64, so that dropout drops the same units as in Python. */
function next64(generator) {
  const state = BigInt.asUintN(
    128,
    generator.state * 0x2360ed051fc65da44385df649fccf645n + generator.step,
  );
  const word = BigInt.asUintN(64, (state >> 64n) ^ state),
    turn = state >> 122n;
  generator.state = state;
  return BigInt.asUintN(64, (word >> turn) | (word << (64n - turn)));
}

function next32(generator) {
  const spare = generator.spare,
    word = spare === null ? next64(generator) : null;
  generator.spare = spare === null ? Number(word >> 32n) : null;
  return spare ?? Number(BigInt.asUintN(32, word));
}

function draw(out, generator) {
  for (let i = 0; i < out.length; i++) {
    out[i] =
      out instanceof Float32Array
        ? (next32(generator) >>> 8) / 2 ** 24
        : Number(next64(generator) >> 11n) / 2 ** 53;
  }
}
