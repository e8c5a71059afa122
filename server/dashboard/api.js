/** Reads the node that served the page. The types have the fields of openapi.yaml that are shown. */

/**
 * @typedef {number | string} Count
 * @typedef {string | {base64: string}} Bytes
 * @typedef {{kind: string, node?: string, group?: string}} Alarm
 * @typedef {{name: string, zone: string, live: boolean, state: string, stopping: boolean,
 *   draining: boolean, denied: boolean, version: string, free_bytes: Count,
 *   replica_count: number}} ClusterNode
 * @typedef {{cluster_id: string, node: ClusterNode, version: string, node_count: number,
 *   live_node_count: number, group_count: number, keyspace_count: number, stale: boolean,
 *   alarms: Alarm[], alarm_count: number}} Status
 * @typedef {{name: string, health: string, leader: string, request_rate: Count,
 *   item_bytes: Count}} Brief
 * @typedef {Brief & {kind: string, policy: string, term: Count, keyspace: string, voters: string[],
 *   item_count: Count, quota_bytes: Count}} Group
 * @typedef {{name: string, hashed: boolean, shard_count: number, replicas: number,
 *   policy: string}} Keyspace
 */

const LOGIN_KEY = "flotilla-login";

export class Refusal extends Error {
  /** @param {string} reason @param {string} message */
  constructor(reason, message) {
    super(message);
    this.reason = reason;
  }
}

/** For this tab only. @param {string} user Empty for a token. @param {string} secret */
export function logIn(user, secret) {
  const pair = String.fromCharCode(...new TextEncoder().encode(`${user}:${secret}`));
  const token = secret.replace(/[^!-~]/g, ""); // No header could hold the rest.
  sessionStorage.setItem(LOGIN_KEY, user ? `Basic ${btoa(pair)}` : `Bearer ${token}`);
}

/** @param {string} path @returns {Promise<Response>} */
export async function request(path) {
  const login = sessionStorage.getItem(LOGIN_KEY);
  const headers = {"X-Requested-With": "dashboard", ...(login && {Authorization: login})};
  const response = await fetch(path, {headers});
  if (!response.ok) {
    const {error} = await response.json();
    throw new Refusal(error.reason, error.message);
  }
  return response;
}

/**
 * @param {string[]} segments
 * @param {Record<string, string>} query
 * @returns {Promise<any>}
 */
export async function get(segments, query = {}) {
  const path = segments.map(encodeURIComponent).join("/");
  return (await request(`v1/${path}?${new URLSearchParams(query)}`)).json();
}

/**
 * The items of every page.
 * @param {string[]} segments
 * @param {string} field
 * @param {Record<string, string>} query
 * @returns {Promise<any[]>}
 */
export async function getAll(segments, field, query = {}) {
  const pages = [];
  let token = "";
  do {
    const page = await get(segments, {...query, page_token: token});
    pages.push(page[field]);
    token = page.next_page_token;
  } while (token);
  return pages.flat();
}
