// One line against the number of labels.

import { element } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [480, 230, 56, 18, 12, 42];

// Round numbers from 0 to at least `most`.
function ticks(most, isWhole) {
  const unit = 10 ** Math.floor(Math.log10(most / 5 || 1));
  const size = unit * [1, 2, 5, 10].find((factor) => most <= 5 * unit * factor);
  const step = isWhole ? Math.max(size, 1) : size;
  const count = Math.max(1, Math.ceil(most / step - 1e-9));
  return Array.from({ length: count + 1 }, (_, i) => Number((i * step).toPrecision(6)));
}

export function plot(points, measure) {
  const written = (y) => (measure === "accuracy" ? `${Math.round(100 * y)}%` : String(y));
  const [lastX, lastY] = points.at(-1);
  const highest = measure === "accuracy" ? 1 : points.reduce((most, [, y]) => Math.max(most, y), 0);
  const [across, up] = [ticks(lastX, true), ticks(highest, measure === "found")];
  const x = (n) => LEFT + (n / across.at(-1)) * (WIDTH - LEFT - RIGHT);
  const y = (value) => HEIGHT - BOTTOM - (value / up.at(-1)) * (HEIGHT - TOP - BOTTOM);
  const text = (words, x, y, anchor) => element("text", { x, y, "text-anchor": anchor }, words);
  const summary = `${written(points[0][1])} at ${points[0][0]} labels, and ${written(lastY)} at ${lastX}`;
  return element(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": summary },
    ...up.map((value) => element("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(value), y2: y(value) })),
    ...up.map((value) => text(written(value), LEFT - 8, y(value) + 4, "end")),
    ...across.map((n) => text(n.toLocaleString("en"), x(n), HEIGHT - BOTTOM + 18, "middle")),
    text("Labels", (LEFT + WIDTH - RIGHT) / 2, HEIGHT - 4, "middle"),
    element("polyline", { points: points.map(([n, value]) => `${x(n)},${y(value)}`).join(" ") }),
    element("circle", { cx: x(lastX), cy: y(lastY), r: 4 }),
  );
}
