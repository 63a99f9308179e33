// The formulas, with the current numbers. Each factor and each result comes from the generated
// code. A textbook's form, such as a − y, is written only where those numbers bear it out.

const MOST_TERMS = 4;
const math = (...parts) => element("span", "math", parts);
const italic = letter => element("i", "", letter);
const agree = (a, b) => Math.abs(a - b) <= 1e-5 * Math.max(Math.abs(a), Math.abs(b));

function symbol(letter, layer = "", ...units) {
  const below = units.map(unit => unit + 1).join(units.some(unit => unit > 8) ? "," : "");
  const scripts = [layer ? `(${layer})` : "", below].map(text => element("span", "", text));
  return math(italic(letter), element("span", "scripts", scripts));
}

const activity = (k, j) => (k ? symbol("a", k, j) : symbol("x", "", j));
const derivative = (top, bottom) => math("∂", top, "/∂", bottom);
const fraction = (top, bottom) =>
  math(element("span", "fraction", math("∂", top), math("∂", bottom)));
const factor = (name, value, kind = "", digits = 4) =>
  element("span", `factor ${kind}`, math(name), element("b", "", figure(value, digits)));
const product = (...factors) =>
  element(
    "span",
    "product",
    factors.map((x, i) => [i > 0 && math("×"), x]),
  );

const biasName = (k, j) => symbol(columns[k].hasThreshold ? "θ" : "b", k, j);

function weightName(w) {
  const { k, j, i, isDense } = locate(w);
  if (isDense) return i === undefined ? biasName(k, j) : symbol("w", k, j, i);
  return math(italic("w"));
}

/** Return a weight's name as Python spells it. */
function weightPath(w) {
  const { name, shape } = data.weights[places[w].parameter];
  const index = shape.map(
    (n, axis) => Math.floor(places[w].entry / sizeOf(shape.slice(axis + 1))) % n,
  );
  return shape.length ? `${name}[${index.join(", ")}]` : name;
}

/** Write the largest terms, and then whatever else makes up `total`. A term is [value, writer]. */
function sum(terms, total, most = MOST_TERMS) {
  const kept = new Set(
    terms.length > most
      ? [...terms].sort(([a], [b]) => Math.abs(b) - Math.abs(a)).slice(0, most - 1)
      : terms,
  );
  const shown = terms.filter(term => kept.has(term)),
    part = shown.reduce((all, [value]) => all + value, 0);
  const parts = shown.map(([, write]) => write());
  const hasRest =
    Math.abs(total - part) > 1e-5 * largest([total, ...shown.map(([value]) => value)]);
  if (hasRest) parts.push(factor(element("span", "note", say("others")), total - part));
  return parts.map((x, i) => (i ? element("span", "product", math("+"), x) : x));
}

/** Each method returns lines. `asked` marks the one whose result a quiz hides. */
class Board {
  constructor(now) {
    this.now = now;
  }

  line(left, right, value, note) {
    return { left, right, value, note };
  }

  delta(k, j) {
    return factor(symbol("δ", k, j), this.now.layers[k].delta[j], "gradient");
  }

  /** An output, with the digits that tell it from its target. */
  output(j, target) {
    const value = this.now.layers.at(-1).a[j];
    return factor(activity(columns.length - 1, j), value, "", digitsToTell(value, target));
  }

  miss(j, target) {
    const digits = digitsToTell(this.now.layers.at(-1).a[j], target);
    return [this.output(j, target), math("−"), factor(symbol("y", "", j), target, "", digits)];
  }

  forward(k, j) {
    const column = columns[k],
      { z, a } = this.now.layers[k],
      before = this.now.layers[k - 1].a;
    const terms = column.weight?.[j].map((w, i) => [
      session.weight(w) * before[i],
      () =>
        product(
          factor(symbol("w", k, j, i), session.weight(w)),
          factor(activity(k - 1, i), before[i]),
        ),
    ]);
    const bias = column.bias && terms ? session.weight(column.bias[j]) : null;
    // The module that holds a layer's weights may be only a part of it, as with a skip connection.
    const name = column.parameters.length ? italic("g") : column.name,
      note = terms
        ? say("netInput")
        : column.parameters.length
          ? say("layerWith", column.name)
          : "";
    const right = terms
      ? [
          sum(terms, column.hasThreshold ? z[j] + bias : z[j] - bias),
          bias !== null &&
            element(
              "span",
              "product",
              math(column.hasThreshold ? "−" : "+"),
              factor(biasName(k, j), bias),
            ),
        ]
      : math(name, "(", k > 1 ? symbol("a", k - 1) : italic("x"), ")", symbol("", "", j));
    if (!column.activation) return [this.line(symbol("a", k, j), right, a[j], note)];
    const argument = column.activation.includes("softmax")
      ? [symbol("z", k), ")", symbol("", "", j)]
      : [symbol("z", k, j), ")"];
    return [
      this.line(symbol("z", k, j), right, z[j], note),
      this.line(
        symbol("a", k, j),
        math(`${column.activation}(`, argument),
        a[j],
        say("activation"),
      ),
    ];
  }

  error() {
    const { error, y } = this.now,
      k = columns.length - 1,
      { a } = this.now.layers[k];
    const squares = a.reduce((all, x, j) => all + (x - y[j]) ** 2, 0);
    const [, scale] =
      [
        [0.5, "½"],
        [1, ""],
        [1 / a.length, `1/${a.length}`],
      ].find(([c]) => agree(c * squares, error)) ?? [];
    const square = j => element("span", "product", math("("), this.miss(j, y[j]), math(")²"));
    let right = math(`${data.subject[1]}(`, symbol("a", k), ", ", italic("y"), ")");
    if (scale !== undefined) {
      const terms = sum(
        [...a].map((x, j) => [(x - y[j]) ** 2, () => square(j)]),
        squares,
      );
      right = [math(scale), terms.length > 1 && scale ? [math("["), terms, math("]")] : terms];
    } else if (hasLabels && agree(-Math.log(a[y[0]]), error)) {
      right = [math("− ln"), this.output(y[0], 1)];
    } else if (a.length === 1 && agree(-Math.log(y[0] ? a[0] : 1 - a[0]), error)) {
      const output = this.output(0, y[0]);
      right = y[0] ? [math("− ln"), output] : [math("− ln (1 −"), output, math(")")];
    }
    return [this.line(math(italic("E")), right, error, data.subject[1])];
  }

  backward(k, j) {
    const { a, delta, back, slope } = this.now.layers[k],
      { y } = this.now;
    const { activation } = columns[k],
      next = columns[k + 1],
      isLast = !next;
    const line = (right, note) => [this.line(symbol("δ", k, j), right, delta[j], say(note))];
    const target = targetOf(y, j),
      miss = () => this.miss(j, target);
    const isTelling = data.squash || !activation || delta[j] !== 0; // 0 fits any formula
    if (isLast && isTelling && agree(a[j] - target, delta[j])) return line(miss(), "fromLoss");

    let note = isLast ? "fromLoss" : "fromLater";
    if (!agree(back[j] * slope[j], delta[j])) {
      // the activation mixes the units
      return line(
        math(
          italic("Σ"),
          " ",
          derivative(italic("E"), symbol("a", k)),
          " · ",
          derivative(symbol("a", k), symbol("z", k, j)),
        ),
        note,
      );
    }
    let parts = [factor(derivative(italic("E"), activity(k, j)), back[j], "gradient")];
    if (next?.weight) {
      parts = sum(
        next.weight.map((row, m) => [
          this.now.layers[k + 1].delta[m] * session.weight(row[j]),
          () =>
            product(this.delta(k + 1, m), factor(symbol("w", k + 1, m, j), session.weight(row[j]))),
        ]),
        back[j],
        3,
      );
      note = "fromNext";
    } else if (isLast && agree(a[j] - target, back[j])) {
      parts = miss();
    } else if (isLast && agree((2 * (a[j] - target)) / a.length, back[j])) {
      return line(
        [math(a.length > 1 ? `2/${a.length} (` : "2 ("), miss(), math(")"), this.slope(k, j)],
        note,
      );
    }
    if (!activation || (isLast && data.squash)) {
      return line(
        next?.weight ? parts : derivative(italic("E"), symbol(activation ? "z" : "a", k, j)),
        note,
      );
    }
    return line([parts.length > 1 ? [math("("), parts, math(")")] : parts, this.slope(k, j)], note);
  }

  slope(k, j) {
    const name = { sigmoid: "σ", tanh: "tanh", relu: "relu" }[columns[k].activation] ?? italic("f");
    const slope = factor([name, "′(", symbol("z", k, j), ")"], this.now.layers[k].slope[j]);
    return !!columns[k].activation && element("span", "product", math("×"), slope);
  }

  gradient(w) {
    const { k, j, i, isDense } = locate(w),
      grad = session.weight(w, this.now.grads);
    const line = (right, note) =>
      this.line(fraction(italic("E"), weightName(w)), right, grad, note);
    if (k < 0) return line(null);
    const { delta } = this.now.layers[k];
    if (isDense && i === undefined) {
      const { bias, hasThreshold } = columns[k];
      const terms = range(bias.length)
        .filter(m => bias[m] === w) // units may share one
        .map(m => [
          hasThreshold ? -delta[m] : delta[m],
          () => product(this.delta(k, m), math(hasThreshold ? "(−1)" : "1")),
        ]);
      return line(sum(terms, grad), say("deltaTimesInput"));
    }
    if (isDense) {
      const input = this.now.layers[k - 1].a[i];
      const write = () => product(this.delta(k, j), factor(activity(k - 1, i), input));
      return line(sum([[delta[j] * input, write]], grad), say("deltaTimesInput"));
    }
    // Each ∂z/∂w takes a backward pass, so only the units with the largest δ are tried.
    const units = range(delta.length)
      .filter(m => delta[m])
      .sort((m, n) => Math.abs(delta[n]) - Math.abs(delta[m]));
    const terms = units.slice(0, Math.max(3, 2e5 / data.work)).map(m => {
      const slope = session.slope(m, w),
        own = derivative(symbol("z", k, m), weightName(w));
      return [delta[m] * slope, () => product(this.delta(k, m), factor(own, slope))];
    });
    const parts = sum(
      terms.filter(([value]) => value),
      grad,
      3,
    );
    return line(parts.length ? parts : null, say("overUses"));
  }

  update(w) {
    const [old, grad, next] = [session.state, this.now.grads, this.now.next].map(x =>
      session.weight(w, x),
    );
    const gradient = factor(derivative(italic("E"), weightName(w)), grad, "gradient");
    const change =
      agree(-session.rate * grad, next - old) || old - session.rate * grad === next
        ? [math("−"), product(factor(italic("η"), session.rate), gradient)]
        : [math("+"), factor(["Δ", weightName(w)], next - old)];
    const digits = digitsToTell(old, next);
    const line = this.line(
      weightName(w),
      [factor(weightName(w), old, "", digits), change],
      next,
      data.weights[places[w].parameter].isTrained ? say("step", data.subject[2]) : say("untrained"),
    );
    // In a quiz, the old weight must not pass for the new one.
    const slack = Math.max(Math.abs(next - old) / 2, 1e-7 * Math.abs(next));
    return { ...line, sign: "←", digits, slack };
  }

  /** Return the lines of a step, or without one those of the weight's chain rule. */
  lines(step, w) {
    const asked = line => ({ ...line, isAsked: true });
    if (step && step.phase !== "update") {
      const lines = this[step.phase](step.k, step.unit);
      return [...lines.slice(0, -1), asked(lines.at(-1))];
    }
    if (session.weight(w, this.now.grads) === undefined) return [];
    if (step) return [this.gradient(w), asked(this.update(w))];
    const { k, j, isDense } = locate(w),
      chain = isDense ? this.backward(k, j) : [];
    if (isDense && columns[k + 1]?.size === 1) chain.unshift(...this.backward(k + 1, 0));
    return [...chain, asked(this.gradient(w)), this.update(w)];
  }
}

/** Write lines on the page. If the asked result `isHidden`, so is all after it. */
function writeLines(lines, isHidden) {
  const shown = isHidden ? lines.slice(0, lines.findIndex(line => line.isAsked) + 1) : lines;
  byId("lines").replaceChildren(
    ...shown.map(({ left, sign = "=", right, value, digits, note, isAsked }) => {
      const result = element(
        "b",
        isAsked ? "result" : "",
        isAsked && isHidden ? "?" : figure(value, digits),
      );
      return element(
        "div",
        "line",
        element("span", "left", left),
        element(
          "span",
          "right",
          right && [math(sign), right],
          element("span", "product", math("="), result),
        ),
        element("span", "note", note ?? ""),
      );
    }),
  );
  if (!lines.length) byId("lines").append(element("p", "note", say("frozen")));
}
