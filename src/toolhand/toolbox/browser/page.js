// What runs inside a page. This is the body of a function: its first argument names one of those at the end.
const state = (document[Symbol.for("toolhand")] ??= {
  next: 0, byNumber: new Map(), byElement: new WeakMap(), secret: new WeakSet(),
});
const CONTROL = `a[href], button, input, select, textarea, summary, [onclick], [contenteditable=""],
  [contenteditable=true], [role=button], [role=link], [role=tab], [role=menuitem], [role=option], [role=checkbox],
  [role=radio], [role=switch], [role=combobox]`;
const PRESSED = ["submit", "button", "reset", "image"], TICKED = ["checkbox", "radio"];
const UNREAD = ["script", "style", "noscript", "template", "svg", "canvas", "video", "audio"];

const tidy = (text) => (text ?? "").replace(/\s+/g, " ").trim();
const isField = (e) =>
  ["select", "textarea"].includes(e.localName) || (e.localName === "input" && !PRESSED.includes(e.type));
const isShown = (e) => e.checkVisibility({visibilityProperty: true});
const isSecret = (e) => (e.type === "password" && state.secret.add(e), state.secret.has(e));
const ownText = (label) =>
  [...label.childNodes].map((n) => (n.matches?.("select, textarea") ? "" : n.textContent)).join("");

function nameOf(e) {
  const attribute = (name) => tidy(e.getAttribute(name));
  const labelled = attribute("aria-labelledby").split(" ").map((id) => e.getRootNode().getElementById?.(id));
  const given = attribute("aria-label") || tidy(labelled.map((label) => label?.textContent).join(" "));
  if (isField(e) || e.isContentEditable) {
    const label = e.labels?.[0] && tidy(ownText(e.labels[0]));
    return given || label || attribute("placeholder") || attribute("name") || attribute("title");
  }
  if (e.localName === "input") return tidy(e.value) || given || attribute("alt") || e.type;
  return tidy(e.innerText) || given || tidy(e.querySelector("img")?.alt) || attribute("title")
    || tidy(e.getRootNode().host?.innerText);
}

// Pages reuse elements, so a number holds only while the element says the same, in a row that says the same.
function signature(e) {
  const anchored = (isField(e) && !TICKED.includes(e.type)) || /^[^#]/.test(e.getAttribute("href") ?? "");
  const row = anchored && !/^javascript:/.test(e.href) ? "" : e.closest("tr, li, article, [role=row]")?.textContent;
  return [nameOf(e), e.getAttribute("href"), row?.slice(0, 300)].join("\n");
}

function numberOf(e) {
  const now = signature(e);
  let entry = state.byElement.get(e);
  if (entry?.signature !== now) {
    state.byNumber.delete(entry?.number);
    entry = {number: state.next++, signature: now, element: new WeakRef(e)};
    state.byElement.set(e, entry);
    state.byNumber.set(entry.number, entry);
  }
  return entry.number;
}

function describe(e, number = numberOf(e)) {
  const name = nameOf(e), quote = JSON.stringify;
  if (e.localName === "a" && !e.hasAttribute("role")) return `[${number} ${name || "link"}]`;
  let kind = e.getAttribute("role") ?? "button", value = "";
  if (e.localName === "select") {
    kind = "select";
    value = `: ${[...e.options].map((o) => tidy(o.label) + (o.selected ? " (selected)" : "")).join(" / ")}`;
  } else if (isField(e)) {
    kind = e.type === "text" ? "input" : e.type;
    if (TICKED.includes(e.type)) value = e.checked ? " (checked)" : "";
    else if (e.value) value = isSecret(e) ? " (filled)" : ` = ${quote(e.value)}`;
  } else if (e.isContentEditable) [kind, value] = ["textarea", ` = ${quote(e.innerText)}`];
  else if (e.ariaChecked === "true" || e.ariaSelected === "true") value = " (checked)";
  return `[${number} ${kind}: ${name}${value}${e.matches(":disabled") ? " (disabled)" : ""}]`;
}

function childrenOf(e) {
  if (e.localName === "iframe" || e.localName === "frame") return [e.contentDocument?.body].filter(Boolean);
  if (e.localName === "details" && !e.open) return e.querySelectorAll(":scope > summary");
  const assigned = e.localName === "slot" ? e.assignedNodes() : [];
  return assigned.length ? assigned : (e.shadowRoot ?? e).childNodes;
}

function read(next) {
  state.next = Math.max(state.next, next);
  const out = [], done = new Set();
  const visit = (e, outer, inCell) => {
    if (e.nodeType === Node.TEXT_NODE && outer.visibility === "visible") {
      const kept = outer.whiteSpace.startsWith("pre");  // \0 stands for indentation, which must outlast the tidying
      out.push(kept ? e.data.replace(/^ +/gm, (s) => "\0".repeat(s.length)) : e.data.replace(/\s+/g, " "));
    }
    if (e.nodeType !== Node.ELEMENT_NODE || UNREAD.includes(e.localName) || done.has(e)) return;
    const style = getComputedStyle(e), tag = e.localName, shown = style.visibility === "visible";
    if (style.display === "none") return;
    const isCell = tag === "td" || tag === "th";
    const breaks = tag === "br" || !/^(inline|contents|table-cell)/.test(style.display);
    const edge = breaks ? (inCell ? " " : "\n") : "";
    out.push(edge);
    if (/^h[1-6]$/.test(tag)) out.push("#".repeat(tag[1]) + " ");
    if (isCell && e.previousElementSibling) out.push(" | ");
    if (tag === "img" && shown && tidy(e.alt)) out.push(`(image: ${tidy(e.alt)})`);
    if (tag === "iframe" && !e.contentDocument) out.push(`(frame from another site: ${e.src.slice(0, 200)})`);
    const isControl = shown && e.matches(CONTROL), isWrapper = isControl && !isField(e) && e.querySelector(CONTROL);
    if (isControl) out.push(isWrapper ? `[${numberOf(e)} area]` : describe(e));
    const repeats = tag === "label" && e.control && isShown(e.control) && !e.querySelector("a");
    if (repeats && nameOf(e.control) === tidy(ownText(e))) {
      if (e.contains(e.control)) visit(e.control, style, inCell);
    } else if (tag === "label" && shown && TICKED.includes(e.control?.type) && !isShown(e.control)) {
      out.push(describe(e.control, numberOf(e)));  // a styled box, which only its label can tick
    } else if (!isControl || isWrapper) {
      const flat = isCell ? !e.querySelector("table, h1, h2, pre") : inCell;  // those mark a table used for layout
      for (const child of childrenOf(e)) visit(child, style, flat);
    }
    out.push(edge);
  };
  const first = ["dialog[open], [aria-modal=true]", "main, [role=main]"].map((css) => document.querySelector(css));
  for (const root of [...first.filter((e) => e && isShown(e)), document.body ?? document.documentElement]) {
    visit(root, null, false);
    done.add(root);
  }
  const lines = out.join("").split("\n").map((line) => tidy(line).replaceAll("\0", " ").trimEnd());
  const status = performance.getEntriesByType("navigation")[0]?.responseStatus;
  const text = lines.filter(Boolean).join("\n").toWellFormed();
  return {text, title: document.title.toWellFormed(), url: location.href, status, next: state.next};
}

function everyRoot(root = document, found = []) {
  found.push(root);
  for (const e of root.querySelectorAll("*")) {
    const inner = e.shadowRoot ?? e.contentDocument;
    if (inner) everyRoot(inner, found);
  }
  return found;
}

function matching(selector, wanted) {
  const roots = everyRoot(), all = (css) => roots.flatMap((root) => [...root.querySelectorAll(css)]).filter(isShown);
  const words = tidy(selector).toLowerCase(), named = all(wanted || CONTROL).map((e) => [e, nameOf(e).toLowerCase()]);
  const exact = named.filter(([, name]) => name === words).map(([e]) => e);
  if (exact.length) return exact;
  let found = [];
  try { found = all(selector); } catch { /* it is text, not CSS */ }
  if (found.length || wanted) return found;
  const says = (e) => tidy(e.textContent).toLowerCase() === words;
  return all("body *").filter((e) => says(e) && ![...e.children].some(says));
}

// Leaves in each document on the way the frame to enter, and in the last the element.
function find(selector, number, wanted, next) {
  state.next = Math.max(state.next, next);
  let e;
  if (number !== null) {
    const entry = state.byNumber.get(number);
    e = entry?.element.deref();
    if (!e?.isConnected || !e.ownerDocument.defaultView || signature(e) !== entry.signature) return {fault: "stale"};
  } else {
    const found = matching(selector, wanted);
    if (!found.length) return {fault: "missing"};
    const alike = (other) => /^https?:[^#]*(#.+)?$/.test(other.href) && other.href === found[0].href;
    if (found.length > 1 && !found.every(alike)) {
      const choices = found.slice(0, 8).map((each) => describe(each).slice(0, 100).toWellFormed());
      return {fault: "many", count: found.length, choices, next: state.next};
    }
    e = found[0];
  }
  if (e.matches(":disabled")) return {fault: "disabled"};
  let frames = -1;
  for (; e; e = e.ownerDocument === document ? null : e.ownerDocument.defaultView.frameElement, frames++) {
    e.ownerDocument[Symbol.for("toolhand.target")] = e;
  }
  return {frames};
}

function announce(e) {
  for (const name of ["input", "change"]) e.dispatchEvent(new Event(name, {bubbles: true, composed: true}));
}

function prepareField(e, text) {
  const typed = e.isContentEditable || (isField(e) && e.localName !== "select" && ![...TICKED, "file"].includes(e.type));
  if (!typed || e.readOnly) return {fault: "That element takes no text."};
  e.focus();
  if (e.getRootNode().activeElement !== e) return {fault: "That field is hidden or covered."};
  if (["date", "time", "datetime-local", "month", "week", "color", "range"].includes(e.type)) {
    const probe = Object.assign(e.cloneNode(), {value: text});
    if (probe.value !== text.toLowerCase() && probe.value !== text) {
      return {fault: `That is not a valid ${e.type}. Dates look like 2030-12-31, and times like 23:59.`};
    }
    Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value").set.call(e, text);  // past React's own setter
    announce(e);
    return {done: true};
  }
  if (e.isContentEditable) getSelection().selectAllChildren(e);
  else e.select();
  return {oneLine: e.localName === "input"};
}

function choose(e, option) {
  if (e.localName !== "select") return {fault: "That element is not a select. Click it instead."};
  const options = [...e.options].filter((o) => !o.matches(":disabled")), words = tidy(option);
  const chosen = options.find((o) => tidy(o.label) === words)
    ?? options.find((o) => tidy(o.label).toLowerCase() === words.toLowerCase())
    ?? options.find((o) => o.value === option);
  if (!chosen) return {fault: `No such option. It has: ${options.map((o) => tidy(o.label)).join(" / ").slice(0, 1000)}`};
  chosen.selected = true;
  announce(e);
  return {};
}

function html() {
  const copy = document.implementation.createHTMLDocument().importNode(document.documentElement, true);
  const inputs = document.querySelectorAll("input");
  copy.querySelectorAll("input").forEach((e, i) => isSecret(inputs[i]) && e.removeAttribute("value"));
  return copy.outerHTML.toWellFormed();
}

function status() {
  if (!state.watcher) {
    state.watcher = new MutationObserver(() => state.changes++);
    state.watcher.observe(document, {subtree: true, childList: true, characterData: true});
    state.changes = 0;
  }
  return {
    scheme: location.protocol, born: performance.timeOrigin, changes: state.changes,
    busy: document.readyState !== "complete" || window[Symbol.for("toolhand.requests")] > 0,
    code: location.protocol === "chrome-error:" ? document.querySelector(".error-code")?.textContent : null,
  };
}

const target = () => ({element: document[Symbol.for("toolhand.target")]});
const [name, ...given] = arguments;
return {read, find, target, prepareField, choose, html, status}[name](...given);
