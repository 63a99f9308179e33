// The playground's labels, and how it writes numbers and colours.

Object.assign(words, {
  title: ["playground", "反向传播实验室"],
  run: ["▶ Train", "▶ 训练"],
  pause: ["❚❚ Pause", "❚❚ 暂停"],
  oneEpoch: ["+1 epoch", "训练一轮"],
  reset: ["Reset", "重置"],
  epoch: ["Epoch", "轮次"],
  loss: ["Loss", "损失"],
  rate: ["Rate η", "学习率 η"],
  speed: ["Speed", "速度"],
  shuffle: ["Shuffle", "打乱顺序"],
  quiz: ["Quiz", "测验"],
  overview: ["All", "总览"],
  error: ["Error", "误差"],
  update: ["Update", "更新"],
  apply: ["Apply →", "应用 →"],
  begin: ["Step →", "单步 →"],
  input: ["input", "输入层"],
  hidden: ["hidden", "隐藏层"],
  output: ["output", "输出层"],
  outputs: ["output", "输出值"],
  target: ["target", "目标值"],
  label: ["class", "类别"],
  weights: ["Weights", "权重"],
  sample: ["Sample", "样本"],
  earlier: ["Previous sample", "上一个样本"],
  later: ["Next sample", "下一个样本"],
  positive: ["positive", "正权重"],
  negative: ["negative", "负权重"],
  deltaIs: ["δ = ∂E/∂z", "δ = ∂E/∂z"],
  clickHint: ["Click a weight, or a neuron for its bias", "点击连线查看权重，点击神经元查看偏置"],
  networkKeys: ["The network. Up and down choose a weight.", "网络。用上下方向键选择权重。"],
  boundary: ["Decision boundary", "决策边界"],
  surface: ["Fitted surface", "拟合曲面"],
  firstSurface: ["Fitted surface of y₁", "y₁ 的拟合曲面"],
  fit: ["Fitted curve", "拟合曲线"],
  bars: ["Output for this sample", "当前样本的输出"],
  meanOf: ["mean of {} samples, by epoch", "{} 个样本的平均值，按轮次"],
  ofOne: ["by epoch", "按轮次"],
  chainRule: ["The chain rule of this weight", "这个权重的链式法则"],
  forwardTitle: ["Forward: layer {}, unit {}", "前向传播：第 {} 层，第 {} 个单元"],
  errorTitle: ["Error: how far is the output from the target?", "误差：输出与目标相差多少？"],
  backwardTitle: ["Backward: layer {}, unit {}", "反向传播：第 {} 层，第 {} 个单元"],
  updateTitle: [
    "Update: every weight moves, and this is one of them",
    "更新：所有权重都会改变，以这个为例",
  ],
  netInput: ["weighted sum", "加权求和"],
  activation: ["activation", "激活"],
  deltaTimesInput: ["δ × input", "δ × 输入"],
  overUses: ["summed over the units that it feeds", "对它影响的所有单元求和"],
  fromNext: ["from the next layer’s δ", "来自下一层的 δ"],
  fromLoss: ["from the loss", "来自损失函数"],
  fromLater: ["from the later layers", "来自后面的层"],
  step: ["{}’s step", "{} 的更新"],
  layerWith: ["g is the layer with {}", "g 是含有 {} 的层"],
  untrained: ["the optimizer does not hold it", "不在优化器中，保持不变"],
  frozen: ["This weight gets no gradient, and stays as it is.", "这个权重没有梯度，保持不变。"],
  others: ["the rest", "其余各项"],
  yourGuess: ["Your guess", "你的答案"],
  check: ["Check", "检查"],
  right: ["✓ Right. Score: {} of {}", "✓ 正确。得分：{} / {}"],
  wrong: ["✗ It is {}. Score: {} of {}", "✗ 应为 {}。得分：{} / {}"],
  diverged: [
    "Training has diverged: the next update is not finite. Lower the rate, and reset.",
    "训练已发散：下一次更新不是有限值。请调低学习率并重置。",
  ],
  noSlope: [
    "An op has no finite slope at this sample, as √x at 0. Here that stops training even in a branch that is not chosen.",
    "某个运算在这个样本处没有有限的导数（例如 √x 在 0 处）。即使它位于未选中的分支，页面也会停止训练。",
  ],
  outOfRange: [
    "The model or its loss does not take these values. Change them, or reset.",
    "模型或损失函数不接受这些值。请修改或重置。",
  ],
});

/** Write a number with about `digits` significant digits. 465.7 is never 470, which looks exact. */
function figure(x, digits = 4) {
  if (!Number.isFinite(x)) return Number.isNaN(x) ? "NaN" : x > 0 ? "∞" : "−∞";
  const size = Math.abs(x),
    isPlain = size === 0 || (size >= 10 ** -Math.min(Math.max(digits, 3), 4) && size < 1e6);
  const text = isPlain
    ? String(size < 10 ** digits ? +x.toPrecision(digits) : Math.round(x))
    : x.toExponential(Math.max(digits - 2, 1));
  return text.replace(/\.?0*e\+?/, "e").replaceAll("-", "−");
}

/** Return how many digits `a` and `b` need, if their difference is to be read from them. */
function digitsToTell(a, b) {
  const shared = Math.floor(Math.log10(Math.abs(a / (a - b))));
  return Number.isFinite(shared) ? Math.max(4, Math.min(3 + shared, 9)) : 4;
}

/** Shorten a name to a width in Latin letters. A Chinese character is two of them wide. */
function clipped(text, most) {
  let width = 0;
  const kept = [...text].filter(letter => (width += letter > "\u2e7f" ? 2 : 1) <= most);
  return width > most ? `${kept.slice(0, -1).join("")}…` : text;
}

/** Read what the user has typed, or return NaN. */
function typed(text) {
  const plain = text.normalize("NFKC").trim().replaceAll("−", "-").replace(/[,。]/, ".");
  return plain && Number.isFinite(+plain) ? +plain : NaN;
}

const BLUE = [0, 114, 178],
  VERMILION = [213, 94, 0],
  PLUM = [156, 31, 98];
const CLASSES = [
  VERMILION,
  BLUE,
  [0, 158, 115],
  [204, 121, 167],
  [230, 159, 0],
  [86, 180, 233],
  [51, 65, 85],
];
const tinted = (rgb, strength) =>
  rgb.map(c => Math.round(255 + (c - 255) * Math.min(strength || 0, 1)));
const css = rgb => `rgb(${rgb})`;
const signed = x => tinted(x < 0 ? VERMILION : BLUE, Math.abs(x));
const largest = values => values.reduce((top, x) => Math.max(top, Math.abs(x) || 0), 0);
