/** Builds elements. Every string becomes a text node, so no name is ever read as markup. */

/** @typedef {Node | string} Content */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Content[]} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/** @param {"groups" | "keyspaces"} kind @param {string} name */
export function getAddress(kind, name) {
  return `#/${kind}/${encodeURIComponent(name)}`;
}

/** @param {"groups" | "keyspaces"} kind @param {string} name */
export function link(kind, name) {
  return Object.assign(make("a", "", name), {href: getAddress(kind, name)});
}

/** @param {string} word One of the API's enum values. */
export function spell(word) {
  return word.replaceAll("_", " ");
}

/** A word after a square in the colour of `tone`. @param {string} tone @param {string} text */
export function mark(tone, text = spell(tone)) {
  return make("span", `mark ${tone}`, text);
}

/** @param {string} headings @param {Content[][]} rows @param {string} ifEmpty */
export function table(headings, rows, ifEmpty = "None.") {
  if (rows.length === 0) {
    return make("div", "faint", ifEmpty);
  }
  const head = make("tr", "", ...headings.split("|").map((text) => make("th", "", text)));
  const body = rows.map((row) => make("tr", "", ...row.map((cell) => make("td", "", cell))));
  return make("table", "", head, ...body);
}

/** @param {Record<string, Content>} values */
export function facts(values) {
  const items = Object.entries(values).map(([name, value]) =>
    make("div", "", make("dt", "", name), make("dd", "", value)),
  );
  return make("dl", "", ...items);
}

export class Card {
  /** @param {string} title @param {string} className */
  constructor(title, className = "") {
    this.body = make("div", "");
    this.element = make("section", className, title ? make("h2", "", title) : "", this.body);
  }

  /** Leaves what is equal alone, which keeps a selection and the focus. @param {Content[]} parts */
  show(...parts) {
    const next = make("div", "", ...parts);
    if (!next.isEqualNode(this.body)) {
      this.body.replaceWith(next);
      this.body = next;
    }
  }
}

/** @param {number | string} count */
export function formatCount(count) {
  return BigInt(count).toLocaleString("en");
}

/** @param {number | string} count */
export function formatSize(count) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  const power = Math.floor(Math.log2(Math.max(Number(count), 1)) / 10);
  return `${(Number(count) / 1024 ** power).toFixed(power ? 1 : 0)} ${units[power]}`;
}

/** @param {number | string} unixMs */
export function formatTime(unixMs) {
  return new Date(Number(unixMs)).toLocaleString("sv"); // That is, as in ISO 8601.
}
