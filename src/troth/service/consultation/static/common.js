"use strict";

const getElement = (id) => document.getElementById(id);

/** Send `body` as JSON. The server refuses a write with any other content type. */
function sendJson(method, url, body, signal) {
  const headers = { "Content-Type": "application/json" };
  return fetch(url, { method, headers, signal, body: method === "GET" ? undefined : JSON.stringify(body ?? {}) });
}

/** Open a modal dialog, and resolve to whether its button with the value "confirm" closed it. */
function requestConfirmation(dialog) {
  return new Promise((resolve) => {
    dialog.returnValue = "";
    dialog.onclick = (event) => event.target.value && dialog.close(event.target.value);
    dialog.onclose = () => resolve(dialog.returnValue === "confirm");
    dialog.showModal();
  });
}

/** Run `action` unless `container` is busy. Its buttons get aria-disabled, which keeps the keyboard focus. */
async function runExclusively(container, action) {
  if (container.dataset.busy) return;
  const buttons = container.querySelectorAll("button");
  container.dataset.busy = "true";
  buttons.forEach((button) => button.setAttribute("aria-disabled", "true"));
  try {
    await action();
  } finally {
    delete container.dataset.busy;
    buttons.forEach((button) => button.removeAttribute("aria-disabled"));
  }
}
