// The controls: stepping, training, editing and the quiz.

const FRAME = 12; // milliseconds of training between two pictures
const STEPPED_UNITS = 5; // a larger layer is one step

/** One sample's steps. A step has a `unit` to write out, and may cover its whole layer. */
const steps = (() => {
  const pass = (phase, layers) =>
    layers.flatMap(k =>
      columns[k].size <= STEPPED_UNITS && isVector(columns[k])
        ? range(columns[k].size).map(unit => ({ phase, k, unit }))
        : [{ phase, k, isWhole: true }],
    );
  const layers = range(columns.length).slice(1);
  return [
    ...pass("forward", layers),
    { phase: "error" },
    ...pass("backward", layers.reverse()),
    { phase: "update" },
  ];
})();

const view = {
  at: null, // the number of the step, or null while all is shown
  weight: 0,
  isInspecting: false, // whether a weight has been chosen since the last step
  isHidden: false, // whether the quiz waits for a guess

  get showsWeight() {
    return !this.step || this.step.phase === "update";
  },

  /** Tell whether a number has been reached. */
  knows(phase, k, unit) {
    if (this.at === null || k === 0) return true;
    const at = steps.findIndex(
      s => s.phase === phase && s.k === k && (s.isWhole || s.unit === unit),
    );
    return at < this.at || (at === this.at && !this.isHidden);
  },
};
const quiz = { right: 0, asked: 0, line: null, verdict: () => "" };
let timer = null,
  problem = null;

function currentStep(now) {
  const step = view.isInspecting ? null : steps[view.at];
  if (!step?.isWhole) return step;
  const chosen = locate(view.weight),
    { a, delta } = now.layers[step.k],
    shown = shownUnits(a.length);
  const sizes = [...(step.phase === "forward" ? a : delta)].map(Math.abs);
  const liveliest = argmax(
    sizes.map((size, j) => (!isVector(columns[step.k]) || shown.includes(j) ? size : -1)),
  );
  return { ...step, unit: chosen.k === step.k && chosen.isDense ? chosen.j : liveliest };
}

/** Do `work`, and stop with a message if the run cannot go on. Tell whether all went well. */
function guarded(work) {
  try {
    work();
    return true;
  } catch (error) {
    if (!(error instanceof NotFinite || error instanceof RangeError)) throw error;
    problem = error instanceof NotFinite ? error.message : "outOfRange";
    pause();
    return false;
  }
}

function render() {
  guarded(() => {
    const now = session.inspect(),
      loss = session.loss();
    view.step = currentStep(now);
    const lines = new Board(now).lines(view.step, view.weight);
    quiz.line = lines.find(line => line.isAsked);
    view.isHidden &&= quiz.line !== undefined;
    writeLines(lines, view.isHidden);
    network.draw(now, view);
    output.draw(now, view);
    drawLosses(loss);
    const isAnswer = session.X.length === 1 && byId("quizzes").checked && !view.knows("error");
    byId("loss").textContent = isAnswer ? "?" : figure(loss, 3);
  });
  for (const draw of grids) draw();
  renderControls();
}

function renderControls() {
  const { step } = view,
    phase = steps[view.at]?.phase ?? "overview";
  const texts = {
    run: say(timer ? "pause" : "run"),
    next: say({ overview: "begin", update: "apply" }[phase] ?? "next"),
    epochs: session.epoch,
    position: view.at === null ? "" : say("position", view.at + 1, steps.length),
    heading: step ? say(`${step.phase}Title`, step.k, step.unit + 1) : say("chainRule"),
    outputTitle: say(output.title),
    curveNote: say(
      session.X.length > 1 ? "meanOf" : "ofOne",
      Math.ceil(session.X.length / session.stride),
    ),
    rows: `/ ${session.X.length}`,
    problem: problem ? say(problem) : "",
    verdict: quiz.verdict(),
  };
  for (const [id, text] of Object.entries(texts)) {
    if (byId(id).textContent !== String(text)) byId(id).textContent = text; // or a click could be lost
  }
  byId("chosen").replaceChildren(
    element("span", "note", weightPath(view.weight) === "w" ? "" : `${weightPath(view.weight)} `),
    weightName(view.weight),
  );
  byId("chosen").parentNode.hidden = !view.showsWeight;
  byId("problem").hidden = !problem;
  byId("quiz").hidden = !byId("quizzes").checked;
  byId("check").disabled = !view.isHidden;
  byId("previous").disabled = view.at === null;
  byId("lines").setAttribute("aria-live", timer ? "off" : "polite");
  for (const tab of byId("phases").children)
    tab.setAttribute("aria-pressed", tab.dataset.word === phase);
  for (const [input, read] of fields) {
    if (input !== document.activeElement || !input.isBeingEdited) {
      input.value = figure(read(), 6).replaceAll("−", "-");
      input.removeAttribute("aria-invalid");
    }
  }
}

/** Show a change. In a quiz, that sets a new question. */
function ask() {
  view.isHidden = byId("quizzes").checked && !timer;
  quiz.verdict = () => "";
  byId("guess").value = "";
  render();
}

function go(at) {
  pause();
  Object.assign(view, { at, isInspecting: false });
  ask();
  if (view.isHidden) byId("guess").focus({ preventScroll: true });
  const x = view.step?.k ? network.xOf(view.step.k) : view.step?.phase === "error" ? 1e5 : null;
  if (x !== null) byId("stage").scrollLeft = x - byId("stage").clientWidth / 2;
}

function next() {
  if (view.at !== null && view.isInspecting) return go(view.at);
  if (view.at !== null && view.isHidden) return byId("guess").focus();
  if (view.at !== steps.length - 1) return go((view.at ?? -1) + 1);
  go(guarded(() => session.update()) ? 0 : view.at);
}

const previous = () => go(view.at ? view.at - 1 : null);

function choose(w) {
  if (w === undefined) return;
  Object.assign(view, { weight: w, isInspecting: view.at !== steps.length - 1 });
  ask();
}

function check() {
  if (!view.isHidden) return next();
  const guess = typed(byId("guess").value),
    { value, digits, slack = Infinity } = quiz.line;
  byId("guess").setAttribute("aria-invalid", Number.isNaN(guess));
  if (Number.isNaN(guess)) return;
  const isRight = Math.abs(guess - value) <= Math.min(0.02 * Math.abs(value), slack) + 1e-12;
  const score = [(quiz.right += isRight), ++quiz.asked];
  quiz.verdict = () =>
    isRight ? say("right", ...score) : say("wrong", figure(value, digits), ...score);
  view.isHidden = false;
  render();
}

/** Make `count` updates, a frame's worth at a time, so that the page always answers. */
function train(count, pace = () => Infinity) {
  let due = 0;
  function frame() {
    const began = performance.now();
    due = Math.min((due % 1) + pace(), count);
    guarded(() => {
      for (; due >= 1 && performance.now() - began < FRAME; due--, count--) session.update();
    });
    timer = timer && count > 0 ? requestAnimationFrame(frame) : null;
    ask();
  }
  pause();
  [view.at, problem, timer] = [null, null, requestAnimationFrame(frame)];
  renderControls();
}

function pause() {
  cancelAnimationFrame(timer);
  timer = null;
}

function toggle() {
  if (timer) go(null);
  else train(Infinity, () => 10 ** byId("speed").value);
}

function reset() {
  problem = null;
  guarded(() => session.reset());
  go(null);
}

function showRow(row) {
  session.row = (row + session.X.length) % session.X.length;
  ask();
}

const fields = [];

/** Tie an input to a number. What the model cannot take is marked, and changes nothing. */
function field(input, read, write, isValid = () => true) {
  fields.push([input, read]);
  input.onblur = () => {
    input.isBeingEdited = false;
    renderControls();
  };
  input.oninput = () => {
    const value = typed(input.value),
      old = read();
    let isTaken = !Number.isNaN(value) && isValid(value);
    if (isTaken) {
      write(value);
      isTaken = guarded(() => session.inspect());
      if (!isTaken) write(old);
      problem = null;
    }
    input.isBeingEdited = true;
    input.setAttribute("aria-invalid", !isTaken);
    ask();
  };
}

function sampleFields(table, name, isWhole) {
  return range(data[table][0].length)
    .slice(0, 1024)
    .map(i => {
      const input = Object.assign(element("input"), { type: "text" });
      const write = value => {
        session[table][session.row][i] = value;
      };
      field(
        input,
        () => session[table][session.row][i],
        write,
        x => !isWhole || Number.isInteger(x),
      );
      return element("label", "", name(i), input);
    });
}

function targetName(i) {
  const name = element("span", "", `y${lowered(i + 1)}`);
  if (data.y[0].length === 1) name.dataset.word = hasLabels ? "label" : "target";
  return name;
}

/** Return a weight whose chain rule is worth a first look: an early one, with a gradient. */
function firstChoice() {
  const { grads } = session.inspect(),
    size = w => Math.abs(session.weight(w, grads)) || 0;
  const layers = columns.map(
    ({ weight, parameters }) =>
      weight?.flat() ??
      range(places.length).filter(w => places[w].parameter === Math.min(...parameters)),
  );
  const first = layers.find(layer => layer.some(size)) ?? [0];
  return first[argmax(first.map(size))];
}

guarded(() => {
  session.reset();
  view.weight = firstChoice();
});
const grids = parameterGrids(() => view.weight, choose);
byId("subject").textContent = data.subject.join("  ·  ");
byId("fields").classList.toggle("named", data.columns.length > 0);
byId("fields").append(
  ...sampleFields("y", targetName, hasLabels),
  ...sampleFields("X", i => element("span", "", inputName(i)), data.takesIndices),
);
if (inputCount <= MOST_UNITS)
  byId("fields").append(...[...byId("fields").children].slice(0, data.y[0].length));
field(
  byId("rate"),
  () => session.rate,
  value => {
    session.rate = value;
  },
  x => x >= 0,
);
field(
  byId("weight"),
  () => session.weight(view.weight),
  value => session.setWeight(view.weight, value),
);
field(
  byId("row"),
  () => session.row + 1,
  value => {
    session.row = value - 1;
  },
  x => session.order.includes(x - 1),
);

const clicks = {
  run: toggle,
  reset,
  next,
  previous,
  check,
  epoch: () => train(session.X.length),
  earlier: () => showRow(session.row - 1),
  later: () => showRow(session.row + 1),
  quizzes: () => go(byId("quizzes").checked ? (view.at ?? 0) : view.at),
  network: event => choose(network.nearest(event.offsetX, event.offsetY)),
  output: event => isPlotted && showRow(output.nearest(event.offsetX, event.offsetY)),
  shuffle() {
    session.shuffles = byId("shuffle").checked;
    session.arrange();
    ask();
  },
};
for (const [id, action] of Object.entries(clicks)) byId(id).addEventListener("click", action);
for (const tab of byId("phases").children) {
  const at = steps.findIndex(step => step.phase === tab.dataset.word);
  tab.onclick = () => go(at < 0 ? null : at);
}
byId("guess").onkeydown = event => {
  if (event.key === "Enter") check();
};
onKeys(byId("network"), {
  ArrowDown: () => choose((view.weight + 1) % places.length),
  ArrowUp: () => choose((view.weight || places.length) - 1),
});
onKeys(document.body, {
  ArrowRight: next,
  ArrowLeft: previous,
  " ": toggle,
  Escape: () => go(null),
});
window.onresize = render;
start(render);

/** For scripts and tests. */
window.playground = {
  reset,
  update(count = 1) {
    guarded(() => {
      for (let i = 0; i < count; i++) session.update();
    });
    render();
  },
  weights: () => Object.fromEntries(data.weights.map((p, i) => [p.name, [...session.state[i]]])),
};
