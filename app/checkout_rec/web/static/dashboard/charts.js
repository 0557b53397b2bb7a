// Plots. Positions are percentages, so they fit any width and their text keeps its size.

import { el, svg } from "../shared/dom.js";

const at = (share) => `${(100 * share).toFixed(2)}%`;

/** Round values that span low to high. */
function ticksOver(low, high, smallestStep) {
  const rough = Math.max((high - low) / 4, smallestStep);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough);
  const first = Math.floor(low / step);
  const last = Math.max(Math.ceil(high / step), first + 2);
  return Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
}

/** Each point is {label, title}. `marks` draws them, given x(index) and y(value) as shares. */
function plot({ name, points, highest, smallestStep, format, marks }) {
  const ticks = ticksOver(0, highest, smallestStep);
  const x = (index) => (index + 0.5) / points.length;
  const y = (value) => 1 - value / ticks.at(-1);
  const every = Math.ceil(points.length / 6);
  const drawing = svg(
    "svg",
    { role: "img", "aria-label": name },
    ticks.map((tick) => [
      svg("line.grid", { x1: 0, x2: "100%", y1: at(y(tick)), y2: at(y(tick)) }),
      svg("text.left", { x: -8, y: at(y(tick)) }, format(tick)),
    ]),
    marks(x, y),
    points.map(({ label, title }, index) => [
      (points.length - 1 - index) % every === 0 &&
        svg("text.under", { x: at(x(index)), y: "100%", dy: 20 }, label),
      svg(
        "rect.hover",
        { x: at(index / points.length), width: at(1 / points.length), height: "100%" },
        svg("title", title),
      ),
    ]),
  );
  return el("div.plot", drawing);
}

/** `layers` are [key, style, legend] from back to front, each a part of the one before. */
export function columns(name, points, layers, format) {
  const width = 0.72 / points.length;
  const marks = (x, y) =>
    layers.map(([key, style]) =>
      points.map((point, index) =>
        svg(`rect.${style}`, {
          x: at(x(index) - width / 2),
          y: at(y(point[key])),
          width: at(width),
          height: at(1 - y(point[key])),
          rx: 2,
        }),
      ),
    );
  const highest = Math.max(0, ...points.map((point) => point[layers[0][0]]));
  return [
    plot({ name, points, highest, smallestStep: 1, format, marks }),
    layers.length > 1 &&
      el(
        "p.legend",
        layers.map(([, style, text]) => el(`span.${style}`, text)),
      ),
  ];
}

/** A share over time. It breaks where `value` is null. */
export function rateLine(name, points, format) {
  const marks = (x, y) =>
    points.map(({ value }, index) => {
      if (value === null) return null;
      const [cx, cy] = [at(x(index)), at(y(value))];
      const before = points[index - 1]?.value;
      return [
        before != null &&
          svg("line.trend", { x1: at(x(index - 1)), y1: at(y(before)), x2: cx, y2: cy }),
        svg("circle.strong", { cx, cy, r: 3 }),
      ];
    });
  const highest = Math.max(0.1, ...points.map(({ value }) => value ?? 0));
  return plot({ name, points, highest, smallestStep: 0.01, format, marks });
}

/** Rows of {label, value, text}, as horizontal bars. */
export function bars(rows) {
  const longest = rows.reduce((most, { value }) => Math.max(most, value), 0) || 1;
  return el(
    "div.bars",
    rows.map(({ label, value, text }) => [
      el("span", label),
      el("div", el("i.strong", { style: { width: at(value / longest) } })),
      el("b", text),
    ]),
  );
}

/** Rows of {label, estimate, low, high} on an axis that holds zero. An open end is null. */
export function intervals(rows, format) {
  const values = rows.flatMap(({ estimate, low, high }) => [estimate, low ?? 0, high ?? 0]);
  const ticks = ticksOver(Math.min(-0.005, ...values), Math.max(0.005, ...values), 0.005);
  const x = (value) => at((value - ticks[0]) / (ticks.at(-1) - ticks[0]));
  const row = ({ label, estimate, low, high }) => {
    const isOpen = low == null || high == null;
    const tone = isOpen ? "open" : low > 0 ? "above" : high < 0 ? "below" : "across";
    const range = isOpen ? "too early for an interval" : `${format(low)} to ${format(high)}`;
    return [
      el("span", label),
      svg(
        `svg.${tone}`,
        { role: "img", "aria-label": `${label}: ${format(estimate)}, ${range}` },
        ticks.map((tick) =>
          svg(tick ? "line.grid" : "line.zero", { x1: x(tick), x2: x(tick), y2: "100%" }),
        ),
        svg("line.range", {
          x1: x(low ?? ticks[0]),
          x2: x(high ?? ticks.at(-1)),
          y1: "50%",
          y2: "50%",
        }),
        svg("circle", { cx: x(estimate), cy: "50%", r: 6 }),
      ),
      el("p", el("b", format(estimate)), el("span.note", range)),
    ];
  };
  const axis = svg(
    "svg.axis",
    ticks.map((tick) => svg("text.under", { x: x(tick), y: 18 }, format(tick))),
  );
  return el("div.intervals", rows.map(row), el("span"), axis);
}
