/** A line chart of the last few minutes. */
import {Card, make, mark} from "./dom.js";

const SPAN_MS = 3 * 60 * 1000;
const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [600, 130, 56, 8, 112];
const TONES = ["first", "second"];

/** @param {string} tag @param {Record<string, number | string>} attributes @param {string} text */
function draw(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, String(value));
  }
  element.textContent = text;
  return element;
}

/** @param {number} value */
function round(value) {
  return value.toLocaleString("en", {maximumSignificantDigits: 3});
}

export class Chart extends Card {
  /** @param {string} title @param {string[]} names Of one or two lines. @param {string} unit */
  constructor(title, names, unit) {
    super(title);
    this.names = names;
    this.unit = unit;
    /** @type {{timeMs: number, values: number[]}[]} */
    this.points = [];
    this.add([]);
  }

  /** @param {number[]} values One for each line, or none for a moment without any. */
  add(values) {
    const nowMs = Date.now();
    this.points = this.points.filter(({timeMs}) => timeMs > nowMs - SPAN_MS);
    if (values.length > 0) {
      this.points.push({timeMs: nowMs, values});
    }
    const labels = this.names.map((name, i) =>
      mark(TONES[i], values.length > 0 ? `${name} ${round(values[i])}${this.unit}` : name),
    );
    this.show(make("div", "legend", ...labels), this.plot(nowMs));
  }

  /** @param {number} nowMs */
  plot(nowMs) {
    const highest = Math.max(1, ...this.points.flatMap((point) => point.values));
    const step = 10 ** Math.floor(Math.log10(highest));
    const ceiling = Math.ceil(highest / step) * step;
    const spanMs = Math.max(nowMs - (this.points[0]?.timeMs ?? nowMs), 10 * 1000);
    const toX = (/** @type {number} */ timeMs) =>
      WIDTH - ((nowMs - timeMs) / spanMs) * (WIDTH - LEFT);
    const toY = (/** @type {number} */ value) => BOTTOM - (value / ceiling) * (BOTTOM - TOP);

    const svg = draw("svg", {viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "presentation"});
    for (const value of [0, ceiling / 2, ceiling]) {
      const y = toY(value);
      svg.append(
        draw("line", {x1: LEFT, x2: WIDTH, y1: y, y2: y}),
        draw("text", {x: LEFT - 6, y: y + 4, "text-anchor": "end"}, round(value)),
      );
    }
    svg.append(
      draw("text", {x: LEFT, y: HEIGHT - 4}, `${Math.round(spanMs / 1000)} s ago`),
      draw("text", {x: WIDTH, y: HEIGHT - 4, "text-anchor": "end"}, "now"),
    );
    this.names.forEach((_, i) => {
      const points = this.points.map(({timeMs, values}) => `${toX(timeMs)},${toY(values[i])}`);
      svg.append(draw("polyline", {class: `series ${TONES[i]}`, points: points.join(" ")}));
    });
    return svg;
  }
}
