/** One square for each group, on a canvas, since ten thousand elements would be slow. */
import {formatCount, formatSize, getAddress, make, mark, spell} from "./dom.js";

/** @typedef {import("./api.js").Brief} Brief */

const AIMED_HEIGHT = 220;
const [MIN_SIDE, MAX_SIDE] = [3, 26];
const FAULTS = ["lagging", "under_replicated", "no_leader"];

export class GroupMap {
  /** @type {Brief[]} */
  groups = [];
  /** @type {Brief[]} */
  shown = [];
  side = 1;
  columns = 1;
  canvas = make("canvas", "");
  readout = make("div", "readout faint");
  search = Object.assign(make("input", ""), {type: "search", placeholder: "Part of a name"});

  /** @param {() => void} onSearch */
  constructor(onSearch) {
    const marks = ["idle", "busy", ...FAULTS].map((tone) => mark(tone));
    const legend = make("div", "legend", this.search, ...marks);
    const title = make("h2", "", "Groups by health and load");
    this.element = make("section", "wide", title, legend, this.canvas, this.readout);
    this.search.ariaLabel = "Find groups";
    this.search.addEventListener("input", () => {
      this.show(this.groups);
      onSearch();
    });
    this.canvas.addEventListener("pointermove", (event) => this.describe(this.find(event)));
    this.canvas.addEventListener("click", (event) => {
      const group = this.find(event);
      if (group) {
        location.hash = getAddress("groups", group.name);
      }
    });
  }

  /** @param {MouseEvent} event @returns {Brief | undefined} */
  find({offsetX, offsetY}) {
    const [column, row] = [offsetX, offsetY].map((offset) => Math.floor(offset / this.side));
    return column < this.columns ? this.shown[row * this.columns + column] : undefined;
  }

  /** @param {Brief | undefined} group */
  describe(group) {
    this.readout.textContent = group
      ? `${group.name}: ${spell(group.health)}, led by ${group.leader || "no node"}, ` +
        `${formatCount(group.request_rate)} requests a second, ${formatSize(group.item_bytes)}`
      : "";
  }

  /** @param {Brief[]} groups */
  show(groups) {
    this.groups = groups;
    this.shown = groups.filter(({name}) => name.includes(this.search.value));
    const width = Math.max(this.canvas.clientWidth, MAX_SIDE);
    const fitting = Math.floor(Math.sqrt((width * AIMED_HEIGHT) / Math.max(this.shown.length, 1)));
    this.side = Math.min(Math.max(fitting, MIN_SIDE), MAX_SIDE);
    this.columns = Math.floor(width / this.side);
    this.canvas.width = width * devicePixelRatio;
    this.canvas.height = Math.ceil(this.shown.length / this.columns) * this.side * devicePixelRatio;
    this.paint();
  }

  paint() {
    const context = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    const style = getComputedStyle(this.canvas);
    const colours = Object.fromEntries(
      ["idle", "busy", ...FAULTS].map((tone) => [tone, style.getPropertyValue(`--${tone}`)]),
    );
    const highest = this.groups.reduce((most, group) => Math.max(most, +group.request_rate), 10);
    const size = this.side - (this.side > 12 ? 2 : 1);
    context.scale(devicePixelRatio, devicePixelRatio);
    this.shown.forEach(({health, request_rate: rate}, i) => {
      const [x, y] = [(i % this.columns) * this.side, Math.floor(i / this.columns) * this.side];
      context.globalAlpha = 1;
      context.fillStyle = colours[health] ?? colours.idle;
      context.fillRect(x, y, size, size);
      if (health === "ok" && +rate > 0) {
        context.globalAlpha = Math.log1p(+rate) / Math.log1p(highest);
        context.fillStyle = colours.busy;
        context.fillRect(x, y, size, size);
      }
    });
  }
}
