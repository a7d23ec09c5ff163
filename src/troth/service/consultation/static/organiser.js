
// A form sends its fields as JSON. Attributes of the form or of the pressed button configure the request:
//   data-method, data-url  the route
//   data-body              further fields, as JSON
//   data-confirm           a question to ask first
//   data-done              the message after success
//   data-print             print the refreshed page after success
// An element with data-live is replaced by its current version after each request, and periodically.

const POLL_INTERVAL_MS = 5000;
const TOAST_DURATION_MS = 5000;

const getLiveRegions = () => [...document.querySelectorAll("[data-live]")];
const renderedHtmlById = new Map(getLiveRegions().map((region) => [region.id, region.innerHTML]));
let latestRefreshNumber = 0;
let toastTimer;

function showToast(text) {
  getElement("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (getElement("toast").textContent = ""), TOAST_DURATION_MS);
}

/** Replace the live regions that changed. A poll gives way to a user's request that is in progress. */
async function refreshLiveRegions(isPoll) {
  const refreshNumber = ++latestRefreshNumber;
  const response = await fetch(location.href, { headers: { "Troth-Refresh": isPoll ? "poll" : "action" } });
  if (!response.ok) throw new Error("The page could not be updated. Load it again.");
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const isSuperseded = refreshNumber !== latestRefreshNumber || (isPoll && document.querySelector("[data-busy]"));
  if (isSuperseded) return;
  for (const region of getLiveRegions()) {
    // Another row could move under the pointer, or an unsaved correction could be lost.
    if (isPoll && region.querySelector("li button:hover, details[open]")) continue;
    const newRegion = page.getElementById(region.id);
    if (newRegion && newRegion.innerHTML !== renderedHtmlById.get(region.id)) {
      renderedHtmlById.set(region.id, newRegion.innerHTML);
      replaceKeepingFocus(region, newRegion);
    }
  }
}

/** Focus the same control or, if its row is gone, the row that now has the same index. */
function replaceKeepingFocus(region, newRegion) {
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  const getRows = () => [...region.querySelectorAll(".rows > li")];
  const rowIndex = getRows().findIndex((row) => row.contains(focused));
  region.replaceChildren(...newRegion.childNodes);
  if (!focused) return;
  const sameControl = [...region.querySelectorAll("a, button")].find(
    (control) => control.dataset.body === focused.dataset.body && control.textContent === focused.textContent,
  );
  const target = sameControl ?? getRows()[rowIndex] ?? region;
  if (!sameControl) target.tabIndex = -1;
  target.focus({ preventScroll: true });
}

async function readFields(form) {
  const fields = {};
  for (const input of form.querySelectorAll("[name]")) {
    if (input.type === "checkbox") fields[input.name] = input.checked;
    else if (input.type === "file") fields[input.name] = await readJsonFile(input.files[0]);
    else fields[input.name] = input.value;
  }
  return fields;
}

async function readJsonFile(file) {
  let text;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
  } catch {
    throw new Error("That file is not UTF-8 text. Save it with the encoding UTF-8, and try again.");
  }
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`That file is not valid JSON. Check its quotation marks and commas. (${error.message})`);
  }
}

async function saveAttachment(response, fileName) {
  const url = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href: url, download: fileName }).click();
}

async function submitForm(form, button) {
  const config = { ...form.dataset, ...button.dataset };
  if (config.confirm) {
    getElement("confirm-question").textContent = config.confirm;
    getElement("confirm-button").textContent = button.textContent;
    if (!(await requestConfirmation(getElement("confirm-dialog")))) return;
  }
  const body = { ...(await readFields(form)), ...JSON.parse(config.body ?? "{}") };
  const response = await sendJson(config.method, config.url, body).catch(() => {
    throw new Error("The server could not be reached. Check your connection, and try again.");
  });
  const fileName = response.headers.get("Content-Disposition")?.match(/filename\*=utf-8''(.*)/)[1];
  if (fileName) {
    await saveAttachment(response, decodeURIComponent(fileName));
  } else {
    const data = await response.json().catch(() => ({}));
    if (!response.ok) throw new Error(data.detail ?? `The server answered with error ${response.status}.`);
    if ("location" in data) return location.assign(getElement("page").dataset.root + data.location);
    if ("reload" in config) return location.reload();
  }
  if ("print" in config) return refreshLiveRegions(false).then(() => print());
  if ("reset" in config) form.reset();
  showToast(config.done);
  await refreshLiveRegions(false).catch(() => {}); // the next poll repeats it
}

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  document.querySelectorAll(".error").forEach((element) => element.remove());
  runExclusively(form, () => submitForm(form, event.submitter)).catch((error) => {
    const message = Object.assign(document.createElement("p"), { className: "error", textContent: error.message });
    message.setAttribute("role", "alert");
    form.append(message);
    message.scrollIntoView({ block: "nearest" });
  });
});

async function copyLink() {
  getSelection().selectAllChildren(getElement("link"));
  try {
    await navigator.clipboard.writeText(getElement("link").textContent);
    showToast("Link copied.");
  } catch {
    showToast("The link is selected. Copy it with your keyboard or menu."); // the API requires HTTPS
  }
}

document.addEventListener("click", (event) => {
  // The second click of a double click could hit the button of the row that has moved up.
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
  if (event.target.id === "copy-link") copyLink();
  if (event.target.id === "print") print();
});

setInterval(() => {
  const shouldPoll = renderedHtmlById.size && !document.hidden && !document.querySelector("[data-busy]");
  if (shouldPoll) refreshLiveRegions(true).catch(() => {}); // the next poll repeats it
}, POLL_INTERVAL_MS);
