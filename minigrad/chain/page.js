// What all pages share: making elements, the two languages, and stepping by keyboard.

const byId = id => document.getElementById(id);

/** Make an element. Strings among its children stay text. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.flat(Infinity).filter(child => child !== null && child !== false));
  return made;
}

/** Each entry is English, then Chinese. `{}` stands for a value. */
const words = {
  otherLanguage: ["中文", "English"],
  back: ["← Back", "← 上一步"],
  next: ["Next →", "下一步 →"],
  forward: ["Forward", "前向"],
  backward: ["Backward", "反向"],
  position: ["step {} of {}", "第 {} 步，共 {} 步"],
};
let isChinese = navigator.language.startsWith("zh");

const say = (key, ...values) => words[key][+isChinese].replace(/{}/g, () => values.shift());

/** Label the page and `render` it, now and whenever the language changes. */
function start(render) {
  function translate() {
    document.documentElement.lang = isChinese ? "zh-Hans" : "en";
    document.title = `minigrad · ${say("title")}`;
    for (const part of document.querySelectorAll("[data-word]")) {
      part.textContent = say(part.dataset.word);
    }
    for (const part of document.querySelectorAll("[data-label]")) {
      part.setAttribute("aria-label", say(part.dataset.label));
    }
    render();
  }
  byId("language").onclick = () => {
    isChinese = !isChinese;
    translate();
  };
  translate();
}

/** Give keys their actions, except where they already have a meaning. */
function onKeys(target, actions) {
  target.addEventListener("keydown", event => {
    const isTaken =
      event.target.matches("input:not([type=checkbox])") ||
      (event.key === " " && event.target.matches("button, input"));
    if (isTaken || event.defaultPrevented || event.altKey || event.ctrlKey || event.metaKey) return;
    if (!actions[event.key]) return;
    event.preventDefault();
    actions[event.key]();
  });
}
