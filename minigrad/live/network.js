// The picture of the network, and those of its parameters.

const MOST_UNITS = 8,
  MOST_MAPS = 4;
const lowered = number => String(number).replace(/./g, digit => "₀₁₂₃₄₅₆₇₈₉"[digit]);
const inputName = i => data.columns[i] ?? `x${lowered(i + 1)}`;
const isVector = column => column.shape.filter(n => n > 1).length < 2;

function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

/** Return a grid of cells, as one path for each shade. */
function heatMap(values, perRow, { x, y, cell, scale, colour = signed }) {
  const paths = new Map(),
    side = cell > 5 ? cell - 1 : cell;
  values.forEach((value, i) => {
    const shade = Math.round((12 * value) / (scale || 1)) / 12 || 0;
    const corner = `M${x + (i % perRow) * cell} ${y + Math.floor(i / perRow) * cell}`;
    paths.set(shade, `${paths.get(shade) ?? ""}${corner}h${side}v${side}h${-side}z`);
  });
  return [...paths].map(([shade, d]) =>
    shape("path", { d, fill: shade ? css(colour(shade)) : "#f1f3f6" }),
  );
}

/** Return the layer `k` of the weight `w`, and in a dense one its unit `j` and its input `i`. */
function locate(w) {
  for (const [k, column] of columns.entries()) {
    for (const [j, row] of column.weight?.entries() ?? []) {
      if (row.includes(w)) return { k, j, i: row.indexOf(w), isDense: true };
      if (column.bias?.[j] === w) return { k, j, isDense: true };
    }
  }
  return { k: columns.findIndex(column => column.parameters.includes(places[w].parameter)) };
}

/** Of a large layer, the first and the last units are drawn, and the one that is `wanted`. */
function shownUnits(size, wanted) {
  if (size <= MOST_UNITS) return range(size);
  const middle = wanted > 2 && wanted < size - 3 ? [null, wanted, null] : [2, null, size - 3];
  return [0, 1, ...middle, size - 2, size - 1];
}

const network = {
  targets: [], // what a click can choose: line segments, each with its weight

  /** `view` tells the step, the chosen weight, and which numbers are known so far. */
  draw(now, view) {
    const room = byId("stage").clientWidth,
      isNarrow = room < 560,
      chosen = locate(view.weight);
    const label = hasLabels ? { [columns.length - 1]: now.y[0] } : {};
    const wanted = k =>
      ({ ...label, [chosen.k]: chosen.j ?? label[chosen.k], [chosen.k - 1]: chosen.i })[k];
    const units = columns.map((c, k) => (isVector(c) ? shownUnits(c.size, wanted(k)) : null));
    const most = Math.max(...units.map(shown => shown?.length ?? 4));
    const radius = most > 5 ? 19 : isNarrow ? 21 : 25;
    const height = Math.max(most * (2 * radius + (most > 5 ? 16 : 19)), isNarrow ? 200 : 250) + 60;
    const left = isNarrow ? 42 : data.columns.length ? 150 : 90,
      right = (isNarrow ? 88 : 150) + (units.at(-1) ? 0 : 50);
    const gap = Math.max((room - left - right) / (columns.length - 1), isNarrow ? 74 : 110);
    const width = left + right + gap * (columns.length - 1),
      middle = (height + 36) / 2;
    const yOf = (k, slot) =>
      middle + (slot - (units[k].length - 1) / 2) * Math.min((height - 60) / units[k].length, 96);
    Object.assign(this, {
      now,
      view,
      units,
      radius,
      isNarrow,
      gap,
      middle,
      height,
      yOf,
      targets: [],
    });
    this.xOf = k => left + k * gap;
    this.layers = { lines: [], flows: [], units: [], labels: [] };

    columns.forEach((column, k) => {
      this.title(column, k);
      if (k) (column.weight && units[k - 1] ? this.edges : this.band).call(this, column, k, chosen);
      (units[k] ? this.neurons : this.maps).call(this, column, k);
    });
    this.error(width - (isNarrow ? 27 : 48));
    const svg = byId("network");
    svg.classList.toggle("crowded", radius < 25);
    svg.setAttribute("width", width);
    svg.setAttribute("height", height);
    svg.replaceChildren(...Object.values(this.layers).flat());
  },

  text(className, x, y, text) {
    this.layers.labels.push(shape("text", { class: className, x, y }, text));
  },

  /** Write a unit's number, smaller if it would not fit in `width`. */
  value(className, x, y, text, width) {
    this.text(`value ${className}`, x, y + 4.5, text);
    const size = Math.min((1.35 * width) / text.length, 12.5);
    if (text.length > 5) this.layers.labels.at(-1).style.fontSize = `${size}px`;
  },

  flow(d, isBackward) {
    this.layers.flows.push(shape("path", { d, class: isBackward ? "flow backward" : "flow" }));
  },

  title(column, k) {
    const role = k === 0 ? "input" : k === columns.length - 1 ? "output" : "hidden";
    const size = column.shape.filter(n => n > 1).join("×") || "1";
    this.text("title", this.xOf(k), 22, k && column.name !== "dense" ? column.name : say(role));
    this.text(
      "caption",
      this.xOf(k),
      38,
      [size, column.activation].filter(Boolean).join(this.isNarrow ? " " : " · "),
    );
  },

  edges(column, k, chosen) {
    const { view, radius } = this,
      step = view.step;
    const scale = Math.max(
      1,
      ...column.weight.map(row => largest(row.map(w => session.weight(w)))),
    );
    const [x1, x2] = [this.xOf(k - 1) + radius, this.xOf(k) - radius];
    this.units[k].forEach((j, to) =>
      this.units[k - 1].forEach((i, from) => {
        if (i === null || j === null) return;
        const w = column.weight[j][i],
          value = session.weight(w),
          size = Math.abs(value) / scale || 0;
        const [y1, y2] = [this.yOf(k - 1, from), this.yOf(k, to)],
          d = `M${x1} ${y1}L${x2} ${y2}`;
        const isForward = step?.phase === "forward" && step.k === k && step.unit === j;
        const isBackward = step?.phase === "backward" && step.k === k - 1 && step.unit === i;
        const isChosen = view.showsWeight && w === view.weight,
          thickness = 0.8 + 3.6 * size;
        const isLit = isChosen || isForward || isBackward;
        const isOnPath = view.showsWeight && k === chosen.k + 1 && i === chosen.j;
        if (isChosen || isOnPath) {
          const halo = {
            d,
            class: "halo",
            "stroke-width": thickness + 8,
            opacity: isChosen ? 1 : 0.4,
          };
          this.layers.lines.unshift(shape("path", halo));
        }
        this.layers.lines.push(
          shape("path", {
            d,
            stroke: css(value < 0 ? VERMILION : BLUE),
            "stroke-width": thickness,
            "stroke-dasharray": value < 0 ? "7 3" : "none",
            "data-weight": w,
            opacity: isLit || isOnPath ? 1 : view.showsWeight ? 0.35 + 0.45 * size : 0.18,
          }),
        );
        if (isForward || isBackward) this.flow(d, isBackward);
        if (isChosen || (isLit && !this.isNarrow)) {
          const t = isBackward ? 0.68 : isForward ? 0.32 : 0.4;
          this.text("label", x1 + t * (x2 - x1), y1 + t * (y2 - y1) - 8, figure(value, 3));
        }
        this.targets.push({ w, x1, y1, x2, y2, reach: 0 });
      }),
    );
  },

  /** A layer whose weights are no single lines is joined to the one before by a band. */
  band(column, k) {
    const [x1, x2, y, step] = [this.xOf(k - 1), this.xOf(k), this.middle, this.view.step];
    const isChosen =
      this.view.showsWeight && column.parameters.includes(places[this.view.weight].parameter);
    const [from, to] = [k - 1, k].map(at => (this.units[at] ? y - this.yOf(at, 0) + 6 : 30));
    const d = `M${x1} ${y - from}L${x2} ${y - to}V${y + to}L${x1} ${y + from}z`;
    this.layers.lines.push(shape("path", { d, fill: isChosen ? "#fff3cd" : "#eaeef3" }));
    const isBackward = step?.phase === "backward" && step.k === k - 1;
    if (isBackward || (step?.phase === "forward" && step.k === k))
      this.flow(`M${x1} ${y}H${x2}`, isBackward);
    const w = places.findIndex(place => place.parameter === Math.min(...column.parameters));
    if (w >= 0) this.targets.push({ w, x1, y1: y, x2, y2: y, reach: 16 });
  },

  neurons(column, k) {
    const { view, radius } = this,
      { a, delta } = this.now.layers[k],
      x = this.xOf(k);
    const scale = Math.max(1, largest(a));
    this.units[k].forEach((j, slot) => {
      const y = this.yOf(k, slot);
      if (j === null) return this.text("title", x, y + 4, "⋮");
      const isCurrent = view.step?.k === k && view.step.unit === j,
        isKnown = view.knows("forward", k, j);
      const isChosen = view.showsWeight && column.bias?.[j] === view.weight;
      const fresh = phase => (isCurrent && view.step.phase === phase ? "fresh" : "");
      if (isChosen)
        this.layers.units.push(
          shape("circle", { cx: x, cy: y, r: radius, class: "halo", "stroke-width": 10 }),
        );
      this.layers.units.push(
        shape("circle", {
          cx: x,
          cy: y,
          r: radius,
          fill: css(signed(isKnown ? (0.42 * a[j]) / scale : 0)),
          class: isCurrent ? `unit current ${view.step.phase}` : "unit",
        }),
      );
      const value =
        Math.abs(a[j]) < 10 && (k || !data.takesIndices)
          ? a[j].toFixed(2).replace("-", "−")
          : figure(a[j], 3);
      if (isKnown || isCurrent)
        this.value(fresh("forward"), x, y, isKnown ? value : "?", 2 * radius);
      if (k && (view.knows("backward", k, j) || fresh("backward"))) {
        const number = view.knows("backward", k, j) ? figure(delta[j], 3) : "?";
        this.text(`delta ${fresh("backward")}`, x, y + radius + 13, `δ ${number}`);
      }
      if (!k && !(this.isNarrow && data.columns.length))
        this.text("name", x - radius - 6, y + 4, clipped(inputName(j), 18));
      if (!k && this.isNarrow && data.columns.length)
        this.text("caption", x, y + radius + 13, clipped(inputName(j), 12));
      if (hasLabels && k === columns.length - 1)
        this.text("caption label", x + radius + 7, y - radius / 2, j);
      const w = column.bias?.[j] ?? column.weight?.[j][0];
      if (w !== undefined) this.targets.push({ w, x1: x, y1: y, x2: x, y2: y, reach: radius });
    });
  },

  /** Images and sequences are shown as maps: their values, and beside them their δ. */
  maps(column, k) {
    const [rows, perRow] = column.shape.filter(n => n > 1).slice(-2),
      area = rows * perRow;
    const count = Math.min(column.size / area, MOST_MAPS),
      { a, delta } = this.now.layers[k];
    const sides = k ? 2 : 1,
      slot = (this.height - 76) / count;
    const wide = Math.min((this.gap * (this.isNarrow ? 0.86 : 0.66)) / sides - 3, 80);
    const cell = Math.min(wide / perRow, (slot - 6) / rows, 16),
      pitch = rows * cell + 6;
    const top = this.middle - (count * pitch) / 2 + 3,
      plum = x => tinted(PLUM, Math.abs(x));
    [
      [a, "forward", signed, "a"],
      [delta, "backward", plum, "|δ|"],
    ]
      .slice(0, sides)
      .forEach(([values, phase, colour, name], side) => {
        const x = this.xOf(k) + (side - sides / 2) * (perRow * cell + 4) + 2;
        const scale = this.view.knows(phase, k) ? largest(values) : Infinity;
        for (const map of range(count)) {
          const y = top + map * pitch,
            frame = { x: x - 1, y: y - 1, width: perRow * cell + 1, height: rows * cell + 1 };
          this.layers.units.push(
            shape("rect", { ...frame, fill: "#fff", class: "unit" }),
            ...heatMap(values.slice(map * area, (map + 1) * area), perRow, {
              x,
              y,
              cell,
              scale,
              colour,
            }),
          );
        }
        if (k)
          this.text(
            side ? "delta" : "caption",
            x + (perRow * cell) / 2,
            top + count * pitch + 9,
            name,
          );
      });
  },

  error(x) {
    const k = columns.length - 1,
      { step } = this.view,
      y = this.middle,
      half = this.isNarrow ? 25 : 36;
    (this.units[k] ?? [0]).forEach((j, slot) => {
      if (j === null) return;
      const d = `M${this.xOf(k) + this.radius} ${this.units[k] ? this.yOf(k, slot) : y}L${x - half} ${y}`;
      this.layers.lines.push(shape("path", { d, stroke: "#c3cbd6" }));
      const isBackward = step?.phase === "backward" && step.k === k && step.unit === j;
      if (isBackward || step?.phase === "error") this.flow(d, isBackward);
    });
    const box = { x: x - half, y: y - 18, width: 2 * half, height: 36, rx: 8, fill: "#fff" };
    this.layers.units.push(
      shape("rect", { ...box, class: step?.phase === "error" ? "unit current" : "unit" }),
    );
    this.text("title", x, y - 26, "E");
    if (this.view.knows("error"))
      this.value("", x, y, figure(this.now.error, this.isNarrow ? 2 : 3), 2 * half);
    if (this.now.y.length === 1)
      this.text("caption", x, y + 34, `y = ${figure(this.now.y[0], this.isNarrow ? 2 : 3)}`);
  },

  /** Return the weight nearest to a point. A finger need not hit a thin line. */
  nearest(x, y) {
    let best,
      least = 14;
    for (const { w, x1, y1, x2, y2, reach } of this.targets) {
      const [dx, dy] = [x2 - x1, y2 - y1];
      const t = Math.max(
        0,
        Math.min(1, ((x - x1) * dx + (y - y1) * dy) / (dx * dx + dy * dy) || 0),
      );
      const distance = Math.hypot(x - x1 - t * dx, y - y1 - t * dy) - reach;
      if (distance < least) [best, least] = [w, distance];
    }
    return best;
  },
};

/** Add a grid for each parameter, in which a click or the arrow keys `choose` a weight. */
function parameterGrids(chosen, choose) {
  return data.weights.map((p, parameter) => {
    const size = sizeOf(p.shape),
      perRow = p.shape.length > 1 ? size / p.shape[0] : size;
    const first = places.findIndex(place => place.parameter === parameter);
    const cell = Math.max(
      4,
      Math.min(18, Math.floor(330 / perRow), Math.floor((110 * perRow) / size)),
    );
    const svg = shape("svg", {
      width: perRow * cell + 2,
      height: (size / perRow) * cell + 2,
      tabindex: 0,
      role: "application",
      "aria-label": p.name,
    });
    const pick = entry => choose(first + Math.max(0, Math.min(size - 1, entry)));
    const move = by => () =>
      pick(places[chosen()].parameter === parameter ? chosen() - first + by : 0);
    svg.onclick = event =>
      pick(
        Math.floor(event.offsetY / cell) * perRow +
          Math.min(Math.floor(event.offsetX / cell), perRow - 1),
      );
    onKeys(svg, {
      ArrowLeft: move(-1),
      ArrowRight: move(1),
      ArrowUp: move(-perRow),
      ArrowDown: move(perRow),
    });
    byId("parameters").append(
      element("div", "", element("p", "note", p.name), element("div", "scroll", svg)),
    );
    return () => {
      const values = session.state[parameter],
        entry = chosen() - first;
      svg.replaceChildren(...heatMap(values, perRow, { x: 1, y: 1, cell, scale: largest(values) }));
      const corner = { x: 1 + (entry % perRow) * cell, y: 1 + Math.floor(entry / perRow) * cell };
      if (entry >= 0 && entry < size) {
        svg.append(
          shape("rect", {
            ...corner,
            width: cell - 1,
            height: cell - 1,
            fill: "none",
            class: "chosen",
          }),
        );
      }
    };
  });
}
