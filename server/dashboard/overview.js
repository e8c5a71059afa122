/** The first page: the whole cluster. */
import {get, getAll} from "./api.js";
import {Card, facts, formatCount, formatSize, link, make, mark, spell, table} from "./dom.js";
import {GroupMap} from "./map.js";
import {Traffic} from "./traffic.js";

/**
 * @typedef {import("./api.js").Brief} Brief
 * @typedef {import("./api.js").ClusterNode} ClusterNode
 * @typedef {import("./api.js").Keyspace} Keyspace
 * @typedef {import("./api.js").Status} Status
 */

const MAX_ROWS = 8;
const MAX_KEYSPACES = 100;
const WORST_FIRST = ["no_leader", "under_replicated", "lagging", "ok"];

/** @param {Brief} a @param {Brief} b */
function compareUrgency(a, b) {
  const order = WORST_FIRST.indexOf(a.health) - WORST_FIRST.indexOf(b.health);
  return order || +b.request_rate - +a.request_rate;
}

/** @param {ClusterNode} node */
function markNode(node) {
  if (node.denied || !node.live) {
    return mark("bad", node.denied ? "denied" : "silent");
  }
  const leaving = node.state === "leaving" && "leaving";
  const going = (node.stopping && "stopping") || leaving || (node.draining && "draining");
  return going ? mark("lagging", going) : mark("ok", "live");
}

/** @param {number} shown @param {number} count */
function noteRest(shown, count) {
  return count > shown ? make("div", "faint", `And ${formatCount(count - shown)} more.`) : "";
}

export class Overview {
  summary = new Card("", "wide");
  traffic = new Traffic();
  map = new GroupMap(() => this.showNotable());
  notable = new Card("Least healthy, then busiest");
  nodes = new Card("Nodes");
  keyspaces = new Card("Keyspaces");
  alarms = new Card("Alarms");
  elements = [
    this.summary,
    this.map,
    this.traffic.rate,
    this.traffic.latency,
    this.notable,
    this.nodes,
    this.keyspaces,
    this.alarms,
  ].map((part) => part.element);

  /** @param {Status} status */
  async refresh(status) {
    const [groups, nodes, {keyspaces}] = await Promise.all([
      getAll(["map"], "groups"),
      getAll(["nodes"], "nodes"),
      get(["keyspaces"], {page_size: String(MAX_KEYSPACES)}),
      this.traffic.refresh(),
    ]);
    this.showSummary(status, groups);
    this.map.show(groups);
    this.showNotable();
    this.showNodes(nodes, groups);
    this.showKeyspaces(keyspaces, status.keyspace_count);
    this.showAlarms(status);
  }

  /** @param {Status} status @param {Brief[]} groups */
  showSummary(status, groups) {
    const sickCount = groups.filter(({health}) => health !== "ok").length;
    const addUp = (/** @type {"request_rate" | "item_bytes"} */ field) =>
      groups.reduce((sum, group) => sum + +group[field], 0);
    const live = `${status.live_node_count} of ${status.node_count}`;
    this.summary.show(
      facts({
        "Live nodes": mark(status.live_node_count < status.node_count ? "bad" : "ok", live),
        Groups: formatCount(groups.length),
        "Not healthy": mark(sickCount ? "bad" : "ok", formatCount(sickCount)),
        Alarms: mark(status.alarm_count ? "bad" : "ok", formatCount(status.alarm_count)),
        "Requests a second at leaders": formatCount(addUp("request_rate")),
        Data: formatSize(addUp("item_bytes")),
      }),
    );
  }

  showNotable() {
    const groups = [...this.map.shown].sort(compareUrgency).slice(0, MAX_ROWS);
    const rows = groups.map((group) => [
      link("groups", group.name),
      mark(group.health),
      group.leader,
      formatCount(group.request_rate),
      formatSize(group.item_bytes),
    ]);
    this.notable.show(table("Group|Health|Leader|Requests/s|Size", rows));
  }

  /** @param {ClusterNode[]} nodes @param {Brief[]} groups */
  showNodes(nodes, groups) {
    const rows = nodes.map((node) => [
      node.name,
      markNode(node),
      node.zone,
      formatCount(node.replica_count),
      formatCount(groups.filter(({leader}) => leader === node.name).length),
      node.live ? formatSize(node.free_bytes) : "",
      node.version,
    ]);
    this.nodes.show(table("Node|State|Zone|Replicas|Leads|Free disk|Version", rows));
  }

  /** @param {Keyspace[]} keyspaces @param {number} count */
  showKeyspaces(keyspaces, count) {
    const rows = keyspaces.map((keyspace) => [
      link("keyspaces", keyspace.name),
      keyspace.hashed ? "hashed" : "ordered",
      formatCount(keyspace.shard_count),
      formatCount(keyspace.replicas),
      keyspace.policy,
    ]);
    const rest = rows.length === MAX_KEYSPACES ? noteRest(rows.length, count) : "";
    this.keyspaces.show(table("Keyspace|Layout|Shards|Replicas|Policy", rows), rest);
  }

  /** @param {Status} status */
  showAlarms({alarms, alarm_count: count}) {
    const rows = alarms.map(({kind, group, node}) => [
      mark("bad", spell(kind)),
      group ? link("groups", group) : "",
      node ?? "",
    ]);
    this.alarms.show(table("Alarm|Group|Node", rows), noteRest(rows.length, count));
  }
}
