// Steps through a picture of a graph.

Object.assign(words, {
  title: ["step by step", "链式法则分步演示"],
  soFar: [" so far", "（目前累计）"],
});

const { steps, colours } = data,
  svg = document.querySelector("svg"),
  { width } = svg.viewBox.baseVal;
let at = 0;

// On a phone the picture keeps a readable size, and scrolls to the current step.
Object.assign(svg.style, { minWidth: `${0.8 * width}px`, maxWidth: `${1.6 * width}px` });
for (const [kind, colour] of Object.entries(colours)) {
  for (const text of svg.querySelectorAll(`text[fill="${colour}"]`)) text.classList.add(kind);
}

function show(target) {
  at = Math.max(0, Math.min(steps.length - 1, target));
  for (const part of svg.querySelectorAll(".node, .edge")) {
    part.classList.remove("forward", "backward", "current");
  }
  for (const step of steps.slice(0, at + 1)) {
    for (const id of [...step.shows, ...step.edges]) byId(id)?.classList.add(step.pass);
  }
  const step = steps[at];
  for (const id of [step.node, ...step.edges]) byId(id)?.classList.add("current");
  svg.classList.toggle("done", at === steps.length - 1);
  byId(step.node).scrollIntoView({ block: "nearest", inline: "center" });
  const markup = step.lines.join("\n").replace(/ so far$/, say("soFar"));
  byId("formula").innerHTML = markup.replace(/<(?!\/?su[bp]>)/g, "&lt;"); // there are no other tags
  byId("position").textContent = say("position", at + 1, steps.length);
  byId("previous").disabled = at === 0;
  byId("next").disabled = at === steps.length - 1;
  for (const tab of byId("phases").children)
    tab.setAttribute("aria-pressed", tab.dataset.word === step.pass);
}

const move = by => () => show(at + by);
byId("previous").onclick = move(-1);
byId("next").onclick = move(1);
for (const tab of byId("phases").children) {
  const first = steps.findIndex(step => step.pass === tab.dataset.word);
  tab.disabled = first < 0;
  tab.onclick = () => show(first);
}
onKeys(document.body, {
  ArrowLeft: move(-1),
  ArrowRight: move(1),
  Home: move(-Infinity),
  End: move(Infinity),
});
start(move(0));
