
const REQUEST_TIMEOUT_MS = 10000;
const MAX_RETRY_DELAY_MS = 8000;
const DOUBLE_TAP_MS = 350; // a second tap within this time would vote on a statement that was not read
const WRITE_POLL_INTERVAL_MS = 100;
const DRAFT_KEY = `troth-draft ${location.pathname}`;
const VIEW_IDS = ["welcome", "vote", "add", "mine", "results"];
const VOTE_KEYS = { 1: "agree", "-1": "disagree", 0: "pass" };
const OWN_VOTE_KEYS = { 1: "you_agreed", "-1": "you_disagreed", 0: "you_passed" };
const STANCE_KEYS = { 1: "stance_for", "-1": "stance_against", 0: "stance_mixed" };

const { messages, options } = JSON.parse(getElement("page-data").textContent);
let progress = null; // the server's latest: { statement, answered, total, closed }
let shownStatement = null; // differs from `progress.statement` after a vote in another view
let lastVotedStatement = null;
let pendingWriteCount = 0;

const formatMessage = (key, values = {}) => messages[key].replace(/\{(\w+)\}/g, (_, name) => values[name]);
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const getInvitation = () => new URLSearchParams(location.hash.slice(1)).get("invitation");

/** Create an element. A string child becomes a text node, so it is never parsed as HTML. */
function createElement(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

const createStatement = (text) => Object.assign(createElement("p", "statement", text), { dir: "auto" });

function showStatus(element, text, isUnsaved = false) {
  element.textContent = text;
  element.classList.toggle("unsaved", isUnsaved);
}

class Refusal extends Error {
  constructor(code) {
    super(messages[`error_${code}`] ?? messages.error_unknown);
    this.code = code;
  }
}

/**
 * Return the JSON response, or throw a Refusal. Every route is safe to repeat, so a network error, a timeout,
 * a server error or a rate limit is retried with jittered exponential backoff, and reported in `statusElement`.
 */
async function callServer(method, path, body, statusElement, writeRetryMessage = messages.retrying_write) {
  const isWrite = method !== "GET";
  pendingWriteCount += isWrite;
  try {
    for (let delay = 1000; ; delay = Math.min(2 * delay, MAX_RETRY_DELAY_MS)) {
      const { status, data } = await tryRequest(method, path, body);
      if (status === 200) return data;
      if (status < 500 && status !== 408 && status !== 429) throw new Refusal(data.code);
      const retryMessage = isWrite ? writeRetryMessage : messages.retrying_read;
      const cause = status === 429 ? `${messages.error_rate_limit} ` : "";
      showStatus(statusElement, cause + retryMessage, true);
      await sleep(delay * (0.5 + Math.random() / 2));
    }
  } finally {
    pendingWriteCount -= isWrite;
    showStatus(statusElement, "");
  }
}

/** Call this before the cookie changes, or a retried write would count for the next participant. */
async function waitForPendingWrites(statusElement) {
  if (pendingWriteCount) showStatus(statusElement, messages.retrying_write, true);
  while (pendingWriteCount) await sleep(WRITE_POLL_INTERVAL_MS);
}

/** A response that is not JSON, such as a captive portal's page, counts as a server error. */
async function tryRequest(method, path, body) {
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(), REQUEST_TIMEOUT_MS);
  try {
    const response = await sendJson(method, `${location.pathname}/${path}`, body, controller.signal);
    return { status: response.status, data: await response.json() };
  } catch {
    return { status: 503 };
  } finally {
    clearTimeout(timer);
  }
}

/** Run `action`. If the server refuses it, show the view that now applies, with the reason. */
async function handleRefusal(action) {
  try {
    await action();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (error.code === "not_joined") options.joined = false;
    if (error.code === "closed") options.closed = true;
    if (["not_joined", "closed", "no_statement"].includes(error.code)) {
      progress = null;
      await renderView(true);
    }
    getElement("error").textContent = error.message;
    getElement("error").scrollIntoView({ block: "nearest" });
  }
}

/** Run a user's `action` unless an earlier one in `container` is still in progress. */
function runAction(container, action) {
  getElement("error").textContent = getElement("success").textContent = "";
  return runExclusively(container, () => handleRefusal(action));
}

function selectView() {
  const requestedId = location.hash.slice(1);
  const mayReadResults = options.showsResults && (options.joined || (options.closed && !options.invitationOnly));
  if (requestedId === "results" && mayReadResults) return "results";
  if (!options.joined || getInvitation()) return "welcome";
  return requestedId === "mine" || (requestedId === "add" && !options.closed) ? requestedId : "vote";
}

function renderNavigation(viewId) {
  getElement("tabs").hidden = getElement("sign-out-area").hidden = viewId === "welcome" || !options.joined;
  for (const link of getElement("tabs").children) {
    if (link.hash === `#${viewId}`) link.setAttribute("aria-current", "page");
    else link.removeAttribute("aria-current");
  }
  const tabBounds = document.querySelector("#tabs [aria-current]")?.getBoundingClientRect();
  if (tabBounds) getElement("tabs").scrollBy((tabBounds.left + tabBounds.right - innerWidth) / 2, 0); // centers it
  for (const link of document.querySelectorAll('[href="#add"]')) link.hidden = options.closed;
  for (const link of document.querySelectorAll('[href="#results"]')) link.hidden = !options.showsResults;
}

async function renderView(movesFocus) {
  const viewId = selectView();
  renderNavigation(viewId);
  for (const id of VIEW_IDS) getElement(id).hidden = true;
  const renderers = { welcome: renderWelcome, vote: loadBallot, mine: loadHistory, results: loadResults };
  await renderers[viewId]?.();
  if (viewId !== selectView()) return; // the user navigated again during the request
  renderNavigation(viewId);
  getElement(viewId).hidden = false;
  if (movesFocus) focusHeading(getElement(viewId));
}

function focusHeading(section) {
  const heading = [...section.querySelectorAll("h2")].find((element) => element.offsetParent);
  heading?.setAttribute("tabindex", "-1");
  heading?.focus();
}

function fetchView(path) {
  showStatus(getElement("view-status"), messages.loading);
  return callServer("GET", path, null, getElement("view-status"));
}

function renderWelcome() {
  const isInvited = Boolean(getInvitation());
  const needsInvitation = options.invitationOnly && !isInvited;
  getElement("introduction").hidden = options.closed || needsInvitation;
  getElement("closed-note").hidden = !options.closed;
  getElement("public-results").hidden = !options.closed || options.invitationOnly;
  getElement("invitation-required").hidden = !needsInvitation;
  getElement("invited-note").hidden = !isInvited;
  getElement("start").hidden = needsInvitation || (options.closed && !isInvited);
  // `options.joined` describes the cookie, which may belong to someone other than the invitation's holder.
  getElement("start").textContent = options.closed ? messages.continue : messages.start;
}

async function joinConsultation() {
  await waitForPendingWrites(getElement("start-status"));
  progress = await callServer("POST", "session", { invitation: getInvitation() }, getElement("start-status"));
  if (options.joined) clearParticipantState(); // an invitation replaced the previous cookie
  options.joined = true;
  clearVoteFeedback();
  history.replaceState(null, "", "#vote"); // also removes an invitation code from the address bar
  await renderView(true);
}

async function loadBallot() {
  if (!progress?.statement) progress = await fetchView("next");
  renderBallot();
}

function renderBallot() {
  const { statement, answered, total, closed } = progress;
  options.closed = closed;
  shownStatement = statement;
  getElement("ballot").hidden = !statement;
  getElement("finished").hidden = Boolean(statement);
  if (closed) clearVoteFeedback();
  if (statement) {
    getElement("statement").textContent = statement.text;
    getElement("progress-text").textContent = formatMessage("progress", { answered, total });
    Object.assign(getElement("progress"), { max: total, value: answered });
  } else {
    const reason = closed ? "closed" : total ? "done" : "empty";
    getElement("finished-heading").textContent = messages[`${reason}_heading`];
    getElement("finished-text").textContent = messages[`${reason}_text`];
  }
}

function clearVoteFeedback() {
  showStatus(getElement("vote-status"), "");
  getElement("change-vote").hidden = true;
}

/** Save the vote of `button`, which is marked as pending until the server has confirmed it. */
async function saveVote(statementId, button, statusElement) {
  const vote = Number(button.value);
  showStatus(statusElement, messages.saving);
  const values = { vote: messages[VOTE_KEYS[vote]] };
  const retryMessage = formatMessage("retrying_vote", values);
  button.classList.add("pending");
  try {
    progress = await callServer("POST", "votes", { statement: statementId, vote }, statusElement, retryMessage);
  } finally {
    button.classList.remove("pending");
  }
  showStatus(statusElement, formatMessage("saved_vote", values));
}

async function castVote(button) {
  const statement = shownStatement;
  clearVoteFeedback();
  await saveVote(statement.id, button, getElement("vote-status"));
  lastVotedStatement = statement;
  getElement("change-vote").hidden = false;
  renderBallot();
  if (!progress.statement) focusHeading(getElement("vote"));
  await sleep(DOUBLE_TAP_MS);
}

function reopenLastStatement() {
  progress = { ...progress, statement: lastVotedStatement };
  clearVoteFeedback();
  renderBallot();
  focusHeading(getElement("vote"));
}

async function sendStatement() {
  const textarea = getElement("add-text");
  const statusElement = getElement("add-status");
  statusElement.className = "";
  showStatus(statusElement, messages.saving);
  textarea.readOnly = true;
  try {
    await callServer("POST", "statements", { text: textarea.value }, statusElement);
  } finally {
    textarea.readOnly = false;
  }
  setDraft("");
  Object.assign(statusElement, { className: "notice success", textContent: messages.add_sent });
}

/** Keep the unsent statement until the tab closes. Storage throws if the browser blocks it or it is full. */
function setDraft(text) {
  if (getElement("add-text").value !== text) getElement("add-text").value = text;
  renderStatementLength();
  try {
    sessionStorage.setItem(DRAFT_KEY, text);
  } catch {}
}

function readDraft() {
  try {
    return sessionStorage.getItem(DRAFT_KEY) ?? "";
  } catch {
    return "";
  }
}

function renderStatementLength() {
  const { value, maxLength } = getElement("add-text");
  getElement("add-length").textContent = formatMessage("add_length", { length: value.length, limit: maxLength });
}

async function loadHistory() {
  const { votes, published, pending, unpublished } = await fetchView("history");
  getElement("mine-hint").textContent = !votes.length ? messages.mine_empty : options.closed ? "" : messages.mine_hint;
  getElement("own-votes").replaceChildren(...votes.map(createOwnVoteRow));
  const publishedRows = published.map((text) => [createStatement(text), createChip(messages.mine_published, 1)]);
  const countRows = Object.entries({ mine_pending: pending, mine_unpublished: unpublished })
    .filter(([, count]) => count)
    .map(([key, count]) => [formatMessage(key, { count })]);
  const rows = [...publishedRows, ...countRows].map((children) => createElement("li", "", ...children));
  getElement("own-statements").replaceChildren(...rows);
  getElement("own-statements").parentElement.hidden = !rows.length;
}

function createOwnVoteRow({ id, text, vote }, index) {
  const statement = Object.assign(createStatement(text), { id: `own-vote-${index}` });
  if (options.closed) return createElement("li", "", statement, createChip(messages[OWN_VOTE_KEYS[vote]], vote));
  const choices = getElement("choices-template").content.firstElementChild.cloneNode(true);
  choices.setAttribute("aria-labelledby", statement.id);
  const statusElement = createElement("p", "small muted");
  statusElement.setAttribute("role", "status");
  const markVote = (savedVote) => {
    for (const button of choices.children) button.setAttribute("aria-pressed", Number(button.value) === savedVote);
  };
  markVote(vote);
  bindChoices(choices, async (button) => {
    await saveVote(id, button, statusElement);
    markVote(Number(button.value));
    clearVoteFeedback();
  });
  return createElement("li", "", statement, choices, statusElement);
}

function bindChoices(choices, onVote) {
  for (const button of choices.children) {
    button.onclick = () => runAction(choices, () => onVote(button));
    button.onkeydown = (event) => {
      if (event.repeat && event.key === "Enter") event.preventDefault(); // a held key would keep voting
    };
  }
}

/** Remove from the page what the next user of this device must not see. */
function clearParticipantState() {
  setDraft("");
  for (const id of ["add-status", "own-votes", "own-statements"]) getElement(id).replaceChildren();
}

/** Confirm, and call a route that deletes the cookie. `idPrefix` names the dialog and the status element. */
async function endSession(idPrefix, method, path, doneMessage) {
  if (!(await requestConfirmation(getElement(`${idPrefix}-dialog`)))) return;
  const statusElement = getElement(`${idPrefix}-status`);
  await waitForPendingWrites(statusElement);
  showStatus(statusElement, messages.saving);
  await callServer(method, path, null, statusElement);
  options.joined = false;
  progress = null;
  clearParticipantState();
  history.replaceState(null, "", location.pathname);
  await renderView(true);
  getElement("success").textContent = doneMessage;
}

const createChip = (text, vote) => createElement("span", `chip ${VOTE_KEYS[vote]}`, text);

async function loadResults() {
  const { statements, camps, contested, final } = await fetchView("results");
  const getCampName = (index) =>
    camps.length > 1 ? formatMessage("group", { number: camps[index].camp }) : messages.everyone;
  getElement("results-heading").textContent = final ? messages.results_final_heading : messages.results_heading;
  getElement("results-contested").hidden = !contested;
  getElement("results-empty").hidden = Object.values(statements).some((rows) => rows.length);
  for (const [status, rows] of Object.entries(statements)) {
    const listItems = rows.map(({ text, stances, vote }) => {
      const shownStances = status === "divisive" ? stances : [];
      const chips = shownStances.map((stance, index) =>
        createChip(formatMessage(STANCE_KEYS[stance], { group: getCampName(index) }), stance),
      );
      if (vote !== null) chips.push(createChip(messages[OWN_VOTE_KEYS[vote]], 0));
      const chipRow = chips.length ? createElement("div", "actions", ...chips) : "";
      return createElement("li", "", createStatement(text), chipRow);
    });
    getElement(`results-${status}`).replaceChildren(...listItems);
    getElement(`results-${status}`).parentElement.hidden = !rows.length;
  }
  const comparisons = camps.flatMap(({ same, compared }, index) => {
    if (!compared) return [];
    const bar = Object.assign(createElement("progress", ""), { max: compared, value: same });
    bar.setAttribute("aria-hidden", "true");
    const text = createElement("p", "", formatMessage("compare_same", { same, compared }));
    return createElement("li", "", createElement("strong", "", getCampName(index)), text, bar);
  });
  getElement("comparisons").replaceChildren(...comparisons);
  getElement("comparisons").parentElement.hidden = !comparisons.length;
  for (const hint of document.querySelectorAll(".group-hint")) hint.hidden = camps.length < 2;
}

bindChoices(getElement("ballot").querySelector(".choices"), castVote);
getElement("start").onclick = () => runAction(getElement("welcome"), joinConsultation);
getElement("change-vote").onclick = reopenLastStatement;
getElement("erase").onclick = () =>
  runAction(getElement("erase").parentElement, () => endSession("erase", "DELETE", "session", messages.erase_done));
getElement("sign-out").onclick = () =>
  runAction(getElement("sign-out-area"), () => endSession("sign-out", "POST", "sign-out", messages.sign_out_done));
getElement("add-text").oninput = (event) => setDraft(event.target.value);
getElement("add-form").onsubmit = (event) => {
  event.preventDefault();
  runAction(event.target, sendStatement);
};
addEventListener("hashchange", () => {
  getElement("error").textContent = getElement("success").textContent = "";
  handleRefusal(() => renderView(true));
});
addEventListener("beforeunload", (event) => pendingWriteCount && event.preventDefault());
setDraft(options.joined ? readDraft() : "");
handleRefusal(() => renderView(false));
