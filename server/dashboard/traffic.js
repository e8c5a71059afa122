/** Charts this node's KV and Log calls, from the differences between scrapes of its metrics. */
import {Refusal, request} from "./api.js";
import {Chart} from "./chart.js";

const SAMPLE =
  /^flotilla_call(?:s_total|_duration_seconds_bucket)\{method="(?:KV|Log)\/\w+",(\w+)="(.+)"\} (.+)/gm;

/** @typedef {{timeMs: number, failed: number, buckets: Map<number, number>}} Scrape */

/** @returns {Promise<Scrape>} */
async function scrape() {
  const text = await (await request("metrics")).text();
  const sums = {timeMs: performance.now(), failed: 0, buckets: new Map()};
  for (const [, label, value, count] of text.matchAll(SAMPLE)) {
    if (label === "le") {
      const bound = Number(value.replace("+Inf", "Infinity"));
      sums.buckets.set(bound, (sums.buckets.get(bound) ?? 0) + Number(count));
    } else if (value !== "OK") {
      sums.failed += Number(count);
    }
  }
  return sums;
}

/**
 * As if the calls were spread evenly within each bucket.
 * @param {[number, number][]} buckets Each bound, and the calls that took no longer.
 * @param {number} rank
 */
function estimateMs(buckets, rank) {
  const at = buckets.findIndex(([, count]) => count >= rank);
  const [low, below] = buckets[at - 1] ?? [0, 0];
  const [high, upTo] = buckets[at];
  return 1000 * (high === Infinity ? low : low + ((high - low) * (rank - below)) / (upTo - below));
}

export class Traffic {
  rate = new Chart("Calls a second at this node", ["all", "failed"], "");
  latency = new Chart("Their latency", ["median", "p99"], " ms");
  /** @type {Scrape | undefined} */
  last;

  async refresh() {
    try {
      const [before, now] = [this.last, await scrape()];
      this.last = now;
      if (before) {
        this.plot(before, now);
      }
    } catch (error) {
      if (!(error instanceof Refusal && error.reason === "PERMISSION_DENIED")) {
        throw error;
      }
      this.rate.element.hidden = this.latency.element.hidden = true;
    }
  }

  /** @param {Scrape} before @param {Scrape} now */
  plot(before, now) {
    /** @type {[number, number][]} */
    const buckets = [...now.buckets].map(([bound, count]) => [
      bound,
      count - (before.buckets.get(bound) ?? 0),
    ]);
    const seconds = (now.timeMs - before.timeMs) / 1000;
    // Counts fall when the node restarts.
    const count = Math.max(buckets.at(-1)?.[1] ?? 0, 0);
    this.rate.add([count / seconds, Math.max(now.failed - before.failed, 0) / seconds]);
    this.latency.add(count > 0 ? [0.5, 0.99].map((part) => estimateMs(buckets, part * count)) : []);
  }
}
