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
  fit: ["Fitted curve", "拟合曲线"],
  bars: ["Output for this sample", "当前样本的输出"],
  meanOf: ["mean of {} samples, by epoch", "{} 个样本的平均值，按轮次"],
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
  fromNext: ["next layer’s δ × weights × slope", "下一层的 δ × 权重 × 导数"],
  fromLoss: ["from the loss", "来自损失函数"],
  fromLater: ["from the later layers", "来自后面的层"],
  step: ["{}’s step", "{} 的更新"],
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
  outOfRange: [
    "The model or its loss does not take these values. Change them, or reset.",
    "模型或损失函数不接受这些值。请修改或重置。",
  ],
});

/** Write a number with about `digits` significant digits. */
function figure(x, digits = 4) {
  if (!Number.isFinite(x)) return Number.isNaN(x) ? "NaN" : x > 0 ? "∞" : "−∞";
  const size = Math.abs(x),
    isPlain = size === 0 || (size >= 10 ** -Math.max(digits, 3) && size < 1e5);
  const text = isPlain ? String(+x.toPrecision(digits)) : x.toExponential(Math.max(digits - 2, 0));
  return text.replace("e+", "e").replaceAll("-", "−");
}

/** Read what the user has typed, or return NaN. */
function typed(text) {
  const plain = text.trim().replaceAll("−", "-").replace(/[,。]/, ".");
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
