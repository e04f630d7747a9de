// Keeps the page current, tells the server the reader's zone, narrows the span by dragging, and copies commands.
// Everything else works without it.
"use strict";

const REFRESH_MS = 1000 * Number(document.body.dataset.refresh);
const HIDDEN_MS = 20000;
const GIVE_UP_MS = 5000;
const SHORTEST_DRAG = 8;
const banner = document.getElementById("connection");
const content = document.getElementById("content");
let updatedAt = new Date();

// Changes only what differs, so that focus, selected text and opened details stay as the reader left them.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches(".copy") || old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    else if (old.getAttribute(name) !== fresh.getAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
  }
  morphChildren(old, fresh);
}

// A child with an id is matched by that, and any other by its place among those of its kind.
function morphChildren(old, fresh) {
  const keyOf = (node) => (node.id ? `#${node.id}` : node.nodeName);
  const spare = new Map();
  for (const node of old.childNodes) {
    if (!spare.has(keyOf(node))) spare.set(keyOf(node), []);
    spare.get(keyOf(node)).push(node);
  }
  const wanted = [...fresh.childNodes].map((node) => {
    const match = spare.get(keyOf(node))?.shift();
    if (match) morph(match, node);
    return match ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  // Text is moved around the elements, since an element that is moved loses its focus and its selection.
  let next = old.firstChild;
  for (const node of wanted) {
    while (next && next !== node && node.nodeType === Node.ELEMENT_NODE && next.nodeType !== Node.ELEMENT_NODE) {
      const later = next.nextSibling;
      next.remove();
      next = later;
    }
    if (node === next) next = next.nextSibling;
    else old.insertBefore(node, next);
  }
}

function show(page) {
  const focused = document.activeElement;
  const inView = [...content.querySelectorAll("article[id], tr[id], .lane, h2")]
    .map((element) => ({ element, top: element.getBoundingClientRect().top }))
    .filter(({ element, top }) => scrollY > 0 && top >= 0 && top < innerHeight && element.offsetHeight);
  morphChildren(content, page.getElementById("content"));
  morphChildren(document.getElementById("bar"), page.getElementById("bar"));
  document.body.dataset.zone = page.body.dataset.zone;
  document.title = page.title;
  // One part may have moved by itself, as a problem does that gets worse. So the page follows the middle one.
  const shifts = inView
    .filter(({ element }) => element.isConnected && element.offsetHeight)
    .map(({ element, top }) => element.getBoundingClientRect().top - top)
    .sort((one, other) => one - other);
  if (shifts.length) scrollBy(0, shifts[shifts.length >> 1]);
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

function setTrouble(trouble) {
  const time = updatedAt.toLocaleTimeString("en-GB", { timeZone: document.body.dataset.zone, timeZoneName: "short" });
  const text = trouble ? `${trouble} This is how it was at ${time}.` : "";
  if (trouble) document.title = `${trouble.split(":")[0]} · probewatch`;
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidden = !trouble;
  document.body.classList.toggle("is-stale", Boolean(trouble));
}

async function refresh() {
  let response, page;
  try {
    // An address with a login in it cannot be fetched, and `origin` has none.
    const address = location.origin + location.pathname + location.search;
    response = await fetch(address, { cache: "no-store", redirect: "manual", signal: AbortSignal.timeout(GIVE_UP_MS) });
    page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    return setTrouble("Disconnected: the server does not answer. It is asked again by itself.");
  }
  if (page.getElementById("content")) {
    show(page);
    updatedAt = new Date();
    return setTrouble(null);
  }
  if ([0, 401, 403].includes(response.status)) return setTrouble("Stale: the login has ended. Reload the page.");
  const reason = page.getElementById("error")?.textContent ?? `the server answered ${response.status}.`;
  return setTrouble(`Stale: ${reason} It is asked again by itself.`);
}

async function keepRefreshing() {
  for (;;) {
    const began = Date.now();
    await refresh();
    // A hidden tab asks seldom, for its title, and at once when it is shown. A busy server is given as long as it took.
    await new Promise((resolve) => {
      const took = Date.now() - began;
      setTimeout(resolve, document.hidden ? HIDDEN_MS : Math.max(REFRESH_MS - took, Math.min(took, REFRESH_MS)));
      document.onvisibilitychange = resolve;
    });
  }
}

document.addEventListener("click", async ({ target }) => {
  if (!target.matches(".copy")) return;
  const code = target.previousElementSibling;
  try {
    await navigator.clipboard.writeText(code.textContent);
    target.textContent = "Copied";
  } catch {
    // A browser offers the clipboard only over HTTPS and on loopback.
    getSelection().selectAllChildren(code);
    target.textContent = "Selected";
  }
  setTimeout(() => (target.textContent = "Copy"), 2000);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && event.target.matches(".mark")) event.target.blur();
  if (event.key === "/" && !event.target.matches("input, select") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    document.getElementById("search").select();
  }
});

document.addEventListener("change", ({ target }) => {
  if (target.matches(".picker")) target.previousElementSibling.value = target.value.replace("T", " ");
});

// A script may set an element's style, although the page's policy forbids the attribute.
document.addEventListener("pointerdown", (down) => {
  const track = down.target.closest("[data-since] .track");
  if (!track || down.button || down.target.closest(".details")) return;
  const chart = track.closest("[data-since]");
  const since = Number(chart.dataset.since);
  const length = Number(chart.dataset.until) - since;
  const { left, right, width } = track.getBoundingClientRect();
  const { top, height } = chart.getBoundingClientRect();
  const ends = (event) => [down.clientX, Math.min(Math.max(event.clientX, left), right)].sort((a, b) => a - b);
  const brush = Object.assign(document.createElement("div"), { id: "brush" });
  const dragging = new AbortController();
  const on = (name, listener) => document.addEventListener(name, listener, { signal: dragging.signal });
  const stop = () => {
    dragging.abort();
    brush.remove();
  };
  on("pointermove", (event) => {
    const [first, last] = ends(event);
    Object.assign(brush.style, { left: `${first}px`, width: `${last - first}px`, top: `${top}px`, height: `${height}px` });
    document.body.append(brush);
  });
  on("pointercancel", stop);
  on("keydown", (event) => event.key === "Escape" && stop());
  on("pointerup", (event) => {
    stop();
    const [first, last] = ends(event);
    if (last - first < SHORTEST_DRAG) return;
    const secondAt = (x) => since + (length * (x - left)) / width;
    const written = (second) => new Date(1000 * second).toISOString().replace(".000", "");
    const query = new URLSearchParams(location.search);
    for (const name of ["cursor", "skip", "row", "span", "typed", "start", "end"]) query.delete(name);
    query.set("since", written(Math.floor(secondAt(first))));
    query.set("until", written(Math.ceil(secondAt(last))));
    location.assign(`?${query}`);
  });
});

// The first page that a browser gets is in UTC, so it is asked for again at once.
function tellZone() {
  const cookie = `probewatch_zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}`;
  const isKnown = document.cookie.split("; ").includes(cookie);
  document.cookie = `${cookie}; max-age=31536000; samesite=lax`;
  return isKnown || cookie.endsWith("=UTC");
}

setTimeout(keepRefreshing, tellZone() ? REFRESH_MS : 0);
