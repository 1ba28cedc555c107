// Every form works without this. It sends them in the background, and moves what changed into place.
"use strict";

const PAUSE = 200; // milliseconds after the last key
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byId = id => document.getElementById(id);

// One kind of question. Asking again, or dropping it, makes every earlier answer void at once.
function question(parts) {
  let timer, current;
  const wait = busy => parts().forEach(part => part.setAttribute("aria-busy", busy));
  function drop() {
    clearTimeout(timer);
    current?.abort();
    wait(true);
  }
  async function send(address, body, show) {
    const { signal } = (current = new AbortController());
    let page, trouble = "The server does not answer.";
    try {
      const response = await fetch(address, { signal, method: body ? "POST" : "GET", body });
      trouble = [401, 403].includes(response.status)
        ? "The server no longer knows this browser. Open the link that it printed when it started."
        : `The server could not answer (status ${response.status}).`;
      if (response.ok) page = new DOMParser().parseFromString(await response.text(), "text/html");
    } catch {
      // `trouble` says so.
    }
    if (signal.aborted) return;
    byId("trouble").textContent = page ? "" : `${trouble} What is shown is out of date.`;
    if (page) wait(false), show(page);
  }
  function ask(pause, ...request) {
    drop();
    timer = setTimeout(send, pause, ...request);
  }
  return { ask, drop };
}

// What has not changed is left alone, so that it keeps the focus and is not read out again.
function renew(page, parts) {
  for (const part of parts) {
    const fresh = page.getElementById(part.id);
    if (fresh.innerHTML !== part.innerHTML) part.replaceChildren(...fresh.childNodes);
  }
}

function show(page) {
  for (const control of all("[aria-invalid]"))
    control.setAttribute("aria-invalid", page.getElementById(control.id).getAttribute("aria-invalid"));
  renew(page, all("[data-part]"));
}

function finder(form) {
  const rows = question(() => [byId("results")]);
  const address = () => `/?${new URLSearchParams([...new FormData(form)].filter(([, text]) => text))}`;
  function search(pause) {
    const asked = address();
    rows.ask(pause, asked, null, page => {
      show(page);
      history.replaceState(null, "", asked);
    });
  }
  form.addEventListener("input", event => search(event.target.matches("select") ? 0 : PAUSE));
  form.addEventListener("submit", event => {
    event.preventDefault();
    if (!form.q.value.trim() || !document.activeElement.closest(".query")) return search(0);
    rows.drop();
    location.assign(`${address()}&open=1`); // straight to the row, if only one is meant
  });
  addEventListener("pageshow", event => event.persisted && search(0));
}

function whatIf(form) {
  const cells = all("[data-original]"), found = byId("found");
  const answer = question(() => all("#verdict, #account, #figures"));
  const recourse = question(() => [found]);
  let isAnswered = true;

  function body(more = {}) {
    const data = new URLSearchParams(new FormData(form));
    // Half a date is sent as empty, which would mean missing.
    for (const cell of cells) if (cell.validity.badInput) data.set(cell.name, "?");
    for (const [name, text] of Object.entries(more)) data.set(name, text);
    return data;
  }
  function seek(pause) {
    found.inert = true; // its button would try a change that was meant for other cells
    if (!isAnswered) return recourse.drop(); // the answer goes first, and then asks for this
    recourse.ask(pause, form.action, body({ recourse: 1 }), page => {
      found.inert = false;
      renew(page, [found]);
    });
  }
  function apply(pause) {
    isAnswered = false;
    seek();
    answer.ask(pause, form.action, body(), page => {
      show(page);
      isAnswered = true;
      seek(0);
    });
  }
  function put(cell, text) {
    if (cell.options && ![...cell.options].some(option => option.value === text)) cell.add(new Option(text, text));
    cell.value = text;
  }

  form.addEventListener("input", ({ target }) => {
    // A box that was just emptied is more often about to be filled than meant to be missing.
    if (cells.includes(target)) apply(target.options ? 0 : target.value ? PAUSE : 4 * PAUSE);
    else if (target.id === "sift") sift(target.value);
    else seek(PAUSE);
  });
  form.addEventListener("submit", event => {
    event.preventDefault();
    const { name, value } = event.submitter ?? {};
    if (name === "set") {
      const texts = JSON.parse(value);
      for (const cell of cells) put(cell, texts[cell.name] ?? cell.dataset.original);
      byId("verdict").focus({ preventScroll: true }); // the button is about to go
    } else if (name === "undo") {
      put(byId(value), byId(value).dataset.original);
      byId(value).focus();
    }
    apply(0);
  });
  for (const button of all("[data-tick]"))
    button.addEventListener("click", () => {
      for (const box of all("[type=checkbox]:enabled", form)) box.checked = button.dataset.tick === "all";
      seek(0);
    });
  byId("verdict").addEventListener("click", ({ target }) => {
    if (target.closest("a") && byId("sift")) sift((byId("sift").value = "")); // its cell may be hidden
  });
  for (const one of all("[data-without-script]")) one.hidden = true;
  for (const one of all("[data-with-script], #sift")) one.hidden = false;
  seek(0);
}

function sift(text) {
  const wanted = text.trim().toLowerCase();
  for (const entry of all(".entry")) entry.hidden = !entry.querySelector("label").textContent.toLowerCase().includes(wanted);
}

if (byId("finder")) finder(byId("finder"));
if (byId("what-if")) whatIf(byId("what-if"));
