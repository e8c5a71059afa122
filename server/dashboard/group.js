/** A group's page: its replicas, what they have seen, and its last entries. */
import {get} from "./api.js";
import {Chart} from "./chart.js";
import {Card, facts, formatCount, formatSize, formatTime} from "./dom.js";
import {link, make, mark, spell, table} from "./dom.js";

/**
 * @typedef {import("./api.js").Count} Count
 * @typedef {{node: string, voter: boolean, reachable: boolean, role: string, quiet: boolean,
 *   suspended: boolean, term: Count, last_index: Count, commit_index: Count, applied_index: Count,
 *   snapshot: {received_bytes: Count, total_bytes: Count} | null,
 *   followers: {node: string, match_index: Count}[]}} Replica
 * @typedef {{time_ms: Count, node: string, kind: string, term: Count, leader: string,
 *   index: Count}} GroupEvent
 * @typedef {{index: Count, term: Count, kind: string, size_bytes: number, time_ms: Count,
 *   committed: boolean}} Entry
 * @typedef {{name: string, verdict: string, nodes: string[]}} Invariant
 */

const SHOWN_ENTRIES = 12;

/** The committed entries that it has not applied, or if it is silent, has not confirmed.
 * @param {Replica} replica @param {Replica[]} replicas */
function measureLag(replica, replicas) {
  const committed = Math.max(...replicas.map((other) => +other.commit_index));
  const seen = replicas.flatMap((other) => other.followers).find(({node}) => node === replica.node);
  const reached = replica.reachable ? replica.applied_index : seen?.match_index;
  return reached === undefined ? undefined : Math.max(committed - +reached, 0);
}

/** @param {Replica} replica */
function markReplica({reachable, snapshot, suspended, quiet, role}) {
  if (snapshot) {
    const {received_bytes: received, total_bytes: total} = snapshot;
    return mark("lagging", `snapshot, ${formatSize(received)} of ${formatSize(total)}`);
  }
  if (!reachable || suspended) {
    return mark("bad", reachable ? "suspended" : "unreachable");
  }
  return mark("ok", quiet ? `${spell(role)}, quiet` : spell(role));
}

/** @param {GroupEvent} event */
function describeEvent({kind, leader, index}) {
  if (kind === "leader") {
    return leader ? `${leader} leads` : "no leader";
  }
  return `${spell(kind)} at index ${formatCount(index)}`;
}

export class GroupPage {
  summary = new Card("", "wide");
  replicas = new Card("Replicas", "wide");
  rate = new Chart("Requests a second at its leader", ["rate"], "");
  lag = new Chart("Entries by which a replica is behind", ["most"], "");
  events = new Card("Recent events");
  entries = new Card("Last entries");
  safety = new Card("Safety report", "wide");

  /** @param {string} name */
  constructor(name) {
    this.name = name;
    const {summary, replicas, rate, lag, events, entries, safety} = this;
    const cards = [summary, replicas, rate, lag, events, entries, safety];
    this.elements = [make("h1", "", `Group ${name}`), ...cards.map((card) => card.element)];
    // It reads the whole group on every replica, so no link may set it off.
    const button = make("button", "", "Check every replica");
    button.addEventListener("click", async () => {
      button.disabled = true;
      await this.checkSafety().catch((error) => safety.show(mark("bad", error.message)));
      button.disabled = false;
    });
    safety.element.append(button);
  }

  async refresh() {
    const {group, replicas} = await get(["groups", this.name]);
    this.showSummary(group);
    this.showReplicas(replicas);
    this.rate.add([+group.request_rate]);
    await Promise.all([this.showEvents(), this.showEntries()]);
  }

  /** @param {import("./api.js").Group} group */
  showSummary(group) {
    this.summary.show(
      facts({
        Health: mark(group.health),
        Leader: group.leader || "none",
        Term: formatCount(group.term),
        ...(group.keyspace ? {Keyspace: link("keyspaces", group.keyspace)} : {Kind: group.kind}),
        Policy: group.policy,
        Items: formatCount(group.item_count),
        Size: formatSize(group.item_bytes),
        Quota: +group.quota_bytes ? formatSize(group.quota_bytes) : "none",
      }),
    );
  }

  /** @param {Replica[]} replicas */
  showReplicas(replicas) {
    const lags = replicas.map((replica) => measureLag(replica, replicas));
    const rows = replicas.map((replica, i) => [
      replica.node,
      replica.voter ? "voter" : "learner",
      markReplica(replica),
      lags[i] === undefined ? "" : formatCount(lags[i]),
      ...[replica.term, replica.last_index, replica.commit_index, replica.applied_index].map(
        (count) => (replica.reachable ? formatCount(count) : ""),
      ),
    ]);
    this.replicas.show(table("Node|Member|State|Behind by|Term|Last|Committed|Applied", rows));
    this.lag.add([Math.max(...lags.map((lag) => lag ?? 0))]);
  }

  async showEvents() {
    /** @type {{events: GroupEvent[]}} */
    const {events} = await get(["groups", this.name, "events"]);
    const rows = events.map((event) => [
      formatTime(event.time_ms),
      event.node,
      formatCount(event.term),
      describeEvent(event),
    ]);
    this.events.show(table("Time|Seen by|Term|Event", rows));
  }

  async showEntries() {
    /** @type {{entries: Entry[]}} */
    const {entries} = await get(["groups", this.name, "entries"], {limit: String(SHOWN_ENTRIES)});
    const rows = entries.reverse().map((entry) => [
      formatTime(entry.time_ms),
      formatCount(entry.index),
      formatCount(entry.term),
      spell(entry.kind) + (entry.committed ? "" : ", uncommitted"),
      formatSize(entry.size_bytes),
    ]);
    this.entries.show(table("Time|Index|Term|Kind|Size", rows));
  }

  async checkSafety() {
    /** @type {{groups: {invariants: Invariant[]}[]}} */
    const {groups} = await get(["groups", this.name, "safety"], {timeout: "1m"});
    const rows = groups.flatMap((group) => group.invariants).map(({name, verdict, nodes}) => [
      spell(name),
      mark({pass: "ok", fail: "bad"}[verdict] ?? "lagging", spell(verdict)),
      nodes.join(", "),
    ]);
    this.safety.show(table("Invariant|Verdict|Nodes", rows));
  }
}
