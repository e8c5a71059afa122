/** Shows the page that the address names, and refreshes it for as long as it is in view. */
import {Refusal, get, logIn} from "./api.js";
import {make} from "./dom.js";
import {GroupPage} from "./group.js";
import {KeyspacePage} from "./keyspace.js";
import {Overview} from "./overview.js";

/** @typedef {{elements: Node[], refresh(status: import("./api.js").Status): Promise<void>}} Page */

const MIN_PAUSE_MS = 1000;
const MAX_PAUSE_MS = 15 * 1000;
/** A refresh that takes long is costly for the cluster too. */
const PAUSE_PER_WORK = 5;

const [main, notice, identity] = ["main", "#notice", "#identity"].map(
  (selector) => /** @type {HTMLElement} */ (document.querySelector(selector)),
);
const overview = new Overview(); // Kept, so that its charts go on after a visit elsewhere.
let visitCount = 0;

/** @returns {Page} */
function choosePage() {
  const [, kind, encodedName, pageToken] = location.hash.split("/");
  const name = new URLSearchParams(`name=${encodedName ?? ""}`).get("name");
  if (name && kind === "groups") {
    return new GroupPage(name);
  }
  return name && kind === "keyspaces" ? new KeyspacePage(name, pageToken ?? "") : overview;
}

/** @param {string} message */
function askForLogin(message) {
  const user = Object.assign(make("input", ""), {placeholder: "User, unless by token"});
  const secret = Object.assign(make("input", ""), {placeholder: "Password or token"});
  secret.type = "password";
  const form = make("form", "legend", user, secret, make("button", "", "Log in"), message);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    logIn(user.value.trim(), secret.value);
    void visit();
  });
  notice.replaceChildren(form);
}

/** @param {Page} page @returns {Promise<string>} What to tell the reader, or nothing. */
async function refresh(page) {
  /** @type {import("./api.js").Status} */
  const status = await get(["status"]);
  identity.textContent = `Cluster ${status.cluster_id}, as ${status.node.name} sees it`;
  await page.refresh(status);
  return status.stale ? "The catalog has no quorum in reach, so recent changes may be missing." : "";
}

async function visit() {
  const number = ++visitCount;
  const page = choosePage();
  main.replaceChildren(...page.elements);
  while (number === visitCount) {
    const startedMs = performance.now();
    const outcome = document.hidden ? "" : await refresh(page).catch((error) => error);
    if (number !== visitCount) {
      return;
    }
    if (outcome instanceof Refusal && outcome.reason === "UNAUTHENTICATED") {
      main.replaceChildren();
      askForLogin(outcome.message);
      return;
    }
    notice.textContent =
      outcome instanceof Error ? `This page is out of date: ${outcome.message}` : outcome;
    const pauseMs = Math.min(PAUSE_PER_WORK * (performance.now() - startedMs), MAX_PAUSE_MS);
    await new Promise((resume) => setTimeout(resume, Math.max(pauseMs, MIN_PAUSE_MS)));
  }
}

addEventListener("hashchange", visit);
void visit();
