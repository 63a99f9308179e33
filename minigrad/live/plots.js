// The loss curve, and the picture of what the model computes.

const inputCount = sizeOf(data.shape),
  outputCount = columns.at(-1).size;
const hasLabels = data.y[0].length === 1 && outputCount > 1;
const isBinary = outputCount === 1 && data.y.every(([y]) => y === 0 || y === 1);
const isOneHot = y => y.every(x => x >= 0) && Math.abs(y.reduce((a, b) => a + b) - 1) < 1e-6;
const hasClasses = hasLabels || (outputCount > 1 && data.y.every(isOneHot));
const isPlotted = inputCount <= 2 && !data.takesIndices && data.X.length > 1;
const argmax = values => values.reduce((best, x, i) => (x > values[best] ? i : best), 0);

/** Return what the output `k` should be. `y` has that itself, or a class for each group of outputs. */
function targetOf(y, k) {
  const classes = outputCount / y.length;
  return classes === 1 ? y[k] : +(y[Math.floor(k / classes)] === k % classes);
}

const classColour = k => CLASSES[k % CLASSES.length] ?? CLASSES[0];
const colourOf = y => classColour(hasLabels ? y[0] : argmax(y));

function extent(values, margin) {
  const low = values.reduce((a, b) => Math.min(a, b)),
    high = values.reduce((a, b) => Math.max(a, b));
  const pad = (high - low) * margin || (high > low ? 0 : 1);
  return [low - pad, high + pad];
}

function ticks([low, high]) {
  const rough = (high - low) / 5,
    unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find(n => n * unit >= rough);
  return range(7)
    .map(i => (Math.ceil(low / step) + i) * step)
    .filter(x => x <= high);
}

/** Clear a canvas, and return its pen with maps from the ranges `xs` and `ys` to pixels. */
function plot(id, xs, ys, bottom = 18) {
  const canvas = byId(id),
    { clientWidth: width, clientHeight: height } = canvas,
    pen = canvas.getContext("2d");
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  const widths = ticks(ys).map(at => pen.measureText(figure(at, 8)).width),
    left = Math.max(30, ...widths) + 8;
  const box = { left, top: 6, width: width - left - 6, height: height - 6 - bottom };
  const x = value => box.left + ((value - xs[0]) / (xs[1] - xs[0])) * box.width;
  const y = value => box.top + ((ys[1] - value) / (ys[1] - ys[0])) * box.height;
  return {
    pen,
    box,
    x,
    y,
    text(text, atX, atY, textAlign = "center", fillStyle = "#5b6675") {
      Object.assign(pen, { textAlign, fillStyle, textBaseline: "middle" }).fillText(text, atX, atY);
    },
    line(points, strokeStyle, lineWidth) {
      pen.save();
      pen.beginPath();
      pen.rect(box.left, box.top - 2, box.width, box.height + 4);
      pen.clip();
      pen.beginPath();
      for (const [a, b] of points) pen.lineTo(x(a), Math.max(-1e4, Math.min(1e4, y(b))));
      Object.assign(pen, { strokeStyle, lineWidth, lineJoin: "round" }).stroke();
      pen.restore();
    },
    axes(xTicks, yTicks, label = value => figure(value, 8)) {
      for (const at of xTicks) {
        const name = figure(at, 8),
          last = width - pen.measureText(name).width / 2;
        this.text(name, Math.min(x(at), last), box.top + box.height + 11);
      }
      for (const at of yTicks) {
        this.line(
          [
            [xs[0], at],
            [xs[1], at],
          ],
          "#17212e14",
          1,
        );
        this.text(label(at), box.left - 6, y(at), "right");
      }
    },
    dot(a, b, radius, fillStyle, strokeStyle, lineWidth = 1) {
      pen.beginPath();
      pen.arc(x(a), y(b), radius, 0, 7);
      Object.assign(pen, { fillStyle, strokeStyle, lineWidth }).fill();
      pen.stroke();
    },
  };
}

function drawLosses(loss) {
  const points = [...session.losses, [session.updates / session.X.length, loss]].filter(([, y]) =>
    Number.isFinite(y),
  );
  const [low, high] = extent(points.length ? points.map(([, y]) => y) : [0], 0);
  const isLog = low > 0 && high > 100 * low,
    scaled = isLog ? Math.log10 : y => y;
  const xs = [0, Math.max(points.at(-1)?.[0] ?? 0, 10)];
  const ys = isLog
    ? [scaled(low) - 0.1, scaled(high) + 0.1]
    : points.length > 2 || high <= 0
      ? [Math.min(low, 0), high * 1.05 || 1]
      : [0, 1.25 * high];
  const chart = plot("curve", xs, ys),
    marks = ticks(ys).filter(y => !isLog || Number.isInteger(y));
  const few = marks.filter((_, i) => marks.length < 5 || i % 2 === 0);
  chart.axes(ticks(xs), few, y => figure(isLog ? 10 ** y : y, 2));
  chart.line(
    points.map(([x, y]) => [x, scaled(y)]),
    "#17212e",
    2,
  );
  if (points.length) chart.dot(points.at(-1)[0], scaled(points.at(-1)[1]), 3, "#17212e", "#fff");
}

const output = {
  points: [], // where each sample is, in pixels

  title: !isPlotted
    ? "bars"
    : inputCount === 1
      ? "fit"
      : isBinary || hasClasses
        ? "boundary"
        : outputCount > 1
          ? "firstSurface"
          : "surface",

  draw(now, view) {
    if (!isPlotted) return this.bars(now, view);
    const along = i =>
      extent(
        session.X.map(x => x[i]),
        session.X.length < 9 ? 0.25 : 0.07,
      );
    (inputCount === 1 ? this.curve : this.field).call(this, along);
  },

  /** `marks` has each sample's two coordinates and its colour. */
  samples(chart, marks) {
    const radius = marks.length < 30 ? 6 : marks.length < 400 ? 3.5 : 2,
      every = Math.ceil(marks.length / 2000);
    const rim = inputCount === 2 && !isBinary && !hasClasses ? "#5b6675" : "#fff"; // a middling target is white
    marks.forEach(([a, b, rgb], row) => row % every || chart.dot(a, b, radius, css(rgb), rim));
    chart.dot(...marks[session.row].slice(0, 2), radius + 3.5, "transparent", "#17212e", 2);
    this.points = marks.map(([a, b]) => [chart.x(a), chart.y(b)]);
    chart.text(
      clipped(inputName(0), 40),
      chart.box.left + chart.box.width / 2,
      chart.box.top + chart.box.height + 25,
    );
  },

  curve(along) {
    const xs = along(0),
      ys = hasClasses ? [-0.1, 1.1] : extent(session.y.flat(), 0.15),
      chart = plot("output", xs, ys, 32);
    const inputs = range(101).map(i => xs[0] + ((xs[1] - xs[0]) * i) / 100);
    const outputs = inputs.map(x => session.predict([x]).slice());
    chart.axes(ticks(xs), ticks(ys));
    for (const k of range(Math.min(outputCount, CLASSES.length))) {
      const rgb = outputCount > 1 ? classColour(k) : [135, 147, 163];
      const mark = (y, row) => [
        session.X[row][0],
        ...(hasClasses ? [1.05, colourOf(y)] : [y[k], rgb]),
      ];
      if (!k || !hasClasses) this.samples(chart, session.y.map(mark));
      chart.line(
        inputs.map((x, i) => [x, outputs[i][k]]),
        css(outputCount > 1 ? classColour(k) : BLUE),
        2.5,
      );
    }
  },

  field(along) {
    const [xs, ys] = [along(0), along(1)],
      chart = plot("output", xs, ys, 32),
      { box } = chart;
    const [low, high] = extent(
        session.y.map(([y]) => y),
        0,
      ),
      cells = Math.round(Math.max(10, Math.min(72, Math.sqrt(3e6 / data.work))));
    const between = y => Math.max(-1, Math.min(1, (2 * (y - low)) / (high - low) - 1));
    const colour = values => {
      if (!hasClasses)
        return signed(0.5 * Math.sign(between(values[0])) * Math.abs(between(values[0])) ** 0.6);
      const [first, second] = [...values].sort((a, b) => b - a);
      return tinted(classColour(argmax(values)), 0.45 * Math.sqrt(Math.min(first - second, 1)));
    };
    const image = new ImageData(cells, cells),
      at = ([from, to], i) => from + ((to - from) * (i + 0.5)) / cells;
    for (const i of range(cells * cells)) {
      const x = [at(xs, i % cells), at(ys, cells - 1 - Math.floor(i / cells))];
      image.data.set([...colour(session.predict(x)), 255], 4 * i);
    }
    const small = Object.assign(element("canvas"), { width: cells, height: cells });
    small.getContext("2d").putImageData(image, 0, 0);
    chart.pen.drawImage(small, box.left, box.top, box.width, box.height);
    chart.axes(ticks(xs), ticks(ys));
    chart.text(clipped(inputName(1), 40), box.left + 6, box.top + 10, "left", "#17212e");
    this.samples(
      chart,
      session.X.map((x, row) => {
        const y = session.y[row];
        return [...x, hasClasses ? colourOf(y) : signed(between(y[0]))];
      }),
    );
  },

  bars(now, view) {
    const values = [...now.layers.at(-1).a].slice(0, 24);
    const targets = values.map((_, k) => targetOf(now.y, k));
    const ys = extent([0, 1, ...values, ...targets].filter(Number.isFinite), 0.08);
    const chart = plot("output", [-0.5, values.length - 0.5], ys, 32),
      half = Math.min(0.3, values.length / 8);
    chart.axes([], ticks(ys));
    values.forEach((value, k) => {
      const [left, right] = [chart.x(k - half), chart.x(k + half)],
        isKnown = view.knows("forward", columns.length - 1, k);
      chart.pen.fillStyle = css(tinted(BLUE, 0.75));
      if (isKnown) chart.pen.fillRect(left, chart.y(0), right - left, chart.y(value) - chart.y(0));
      chart.line(
        [
          [k - half * 1.2, targets[k]],
          [k + half * 1.2, targets[k]],
        ],
        "#17212e",
        2.5,
      );
      if (values.length <= 12 || k % 4 === 0)
        chart.text(hasLabels ? k : k + 1, chart.x(k), chart.box.top + chart.box.height + 8);
    });
    chart.text(
      `■ ${say("outputs")}`,
      chart.x(values.length / 2 - 0.5) - 8,
      chart.box.height + 31,
      "right",
      css(BLUE),
    );
    chart.text(
      `━ ${say("target")}`,
      chart.x(values.length / 2 - 0.5) + 8,
      chart.box.height + 31,
      "left",
      "#17212e",
    );
  },

  nearest(x, y) {
    return argmax(this.points.map(([a, b]) => -Math.hypot(a - x, b - y)));
  },
};
