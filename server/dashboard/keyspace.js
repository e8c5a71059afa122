/** A keyspace's page: its shards in order of range. */
import {get, getAll} from "./api.js";
import {Card, facts, formatCount, formatSize, link, make, mark, table} from "./dom.js";

/**
 * @typedef {import("./api.js").Brief} Brief
 * @typedef {import("./api.js").Bytes} Bytes
 * @typedef {{group: import("./api.js").Group, range_start: Bytes}} Shard
 */

const PAGE_SHARDS = 200;

/** @param {Bytes} start @param {boolean} isHash */
function formatStart(start, isHash) {
  if (start === "") {
    return make("span", "faint", "the first key");
  }
  if (typeof start === "string" && !isHash) {
    return make("bdi", "", JSON.stringify(start));
  }
  const bytes =
    typeof start === "string"
      ? [...new TextEncoder().encode(start)]
      : [...atob(start.base64)].map((character) => character.charCodeAt(0));
  return `0x${bytes.map((byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

export class KeyspacePage {
  summary = new Card("", "wide");
  shards = new Card("Shards", "wide");

  /** @param {string} name @param {string} pageToken */
  constructor(name, pageToken) {
    this.name = name;
    this.query = {page_size: String(PAGE_SHARDS), page_token: pageToken};
    this.elements = [make("h1", "", `Keyspace ${name}`), this.summary.element, this.shards.element];
  }

  async refresh() {
    const {keyspace, shards, next_page_token: next} = await get(["keyspaces", this.name], this.query);
    /** @type {Brief[]} */
    const briefs = await getAll(["map"], "groups", {prefix: `${this.name}:`});
    const byName = new Map(briefs.map((brief) => [brief.name, brief]));
    this.summary.show(
      facts({
        Layout: keyspace.hashed ? "hashed" : "ordered",
        Shards: formatCount(keyspace.shard_count),
        Replicas: formatCount(keyspace.replicas),
        Policy: keyspace.policy,
        Size: formatSize(briefs.reduce((sum, brief) => sum + +brief.item_bytes, 0)),
      }),
    );
    const rows = shards.map((/** @type {Shard} */ {group, range_start: start}) => {
      const brief = byName.get(group.name);
      return [
        link("groups", group.name),
        formatStart(start, keyspace.hashed),
        brief ? mark(brief.health) : "",
        group.leader,
        group.voters.join(", "),
        formatCount(group.item_count),
        formatSize(group.item_bytes),
        formatCount(brief?.request_rate ?? 0),
      ];
    });
    const more = link("keyspaces", this.name);
    Object.assign(more, {href: `${more.hash}/${next}`, textContent: "Next shards"});
    const headings = "Shard|Starts at|Health|Leader|Voters|Keys|Size|Requests/s";
    this.shards.show(table(headings, rows), next ? more : "");
  }
}
