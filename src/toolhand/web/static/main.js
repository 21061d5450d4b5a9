// The frame of the page: which view the address names, the lists beside it, and the box to write in.

import { call, takeToken } from "./api.js";
import { $, fill, h } from "./dom.js";
import { MARKS, submitOnEnter, toolForm } from "./form.js";
import { View } from "./view.js";

const BADGES = { running: "running", paused: "waiting", open: "open" };
const address = (key, value) => `#${new URLSearchParams({ [key]: value })}`;
const draftKey = () => `draft${location.hash}`;
let about, view, listed, lastStatus;

const page = {
  trouble(error) {
    $("banner").hidden = !error;
    $("banner").textContent = error?.message ?? "";
  },

  show(pane) {
    document.body.dataset.pane = pane;
    for (const name of ["menu", "timeline"]) $(`show-${name}`).ariaExpanded = pane === name;
  },

  focus() {
    (view.tool ? $("bench").querySelector("[data-name], .run") : $("prompt")).focus({ preventScroll: true });
  },

  changed() {
    const running = view.status === "running";
    const title = view.tool ? "Try a tool" : view.title || "New chat";
    Object.assign(document.body.dataset, { status: view.status, view: view.tool ? "tool" : "chat" });
    $("title").textContent = title;
    document.title = `${view.status === "paused" ? "● " : ""}${view.tool ?? title} · toolhand`;
    $("welcome").hidden = Boolean(view.tool) || !view.isEmpty || (view.status === "loading" && Boolean(view.following));
    $("delete").hidden = Boolean(view.tool) || view.isEmpty || running;
    $("composer").hidden = Boolean(view.tool);
    [$("stop").hidden, $("send").hidden] = [!running, running];
    if (lastStatus !== view.status) list();
    lastStatus = view.status;
  },
};

async function list() {
  const conversations = await call("conversations").catch(() => null);
  const now = JSON.stringify(conversations?.map(({ id, title, status }) => [id, title, status]));
  if (!conversations || now === listed) return;
  listed = now;
  const row = ({ id, title, status, updated }) => {
    const badge = BADGES[status] && h(`span.tag.${status}`, BADGES[status]);
    const when = new Date(updated * 1000).toLocaleString();
    return h("li", h("a", { href: address("chat", id), title: when }, h("span", title || id), badge));
  };
  const focused = $("conversations").querySelector(":focus")?.hash;
  fill($("conversations"), conversations.map(row));
  [...$("conversations").querySelectorAll("a")].find((link) => link.hash === focused)?.focus();
  markCurrent();
}

function markCurrent() {
  for (const link of $("menu").querySelectorAll("li a")) link.ariaCurrent = link.hash === location.hash ? "page" : null;
}

function route() {
  const place = new URLSearchParams(location.hash.slice(1));
  const tool = about.tools.find((each) => each.name === place.get("tool"));
  view?.close();
  view = new View(tool ? null : place.get("chat") || crypto.randomUUID().slice(-12), tool?.name, page);
  const run = (json) => view.status !== "running" && view.act("attempt", { name: tool.name, arguments: json });
  fill($("bench"), tool && toolForm(tool, run, () => view.act("stop")));
  if (tool || place.get("chat")) view.open();
  $("prompt").value = sessionStorage.getItem(draftKey()) ?? "";
  page.trouble(null);
  page.show("main");
  page.changed();
  markCurrent();
  if (matchMedia("(hover: hover)").matches) page.focus();
}

async function send(event) {
  event.preventDefault();
  const [from, text] = [view, $("prompt").value];
  if (!text.trim() || from.status === "running" || from.acting) return;
  // The address names the conversation before the server hears of it, so that a reload at any moment finds it.
  sessionStorage.removeItem(draftKey());
  history.replaceState(null, "", address("chat", from.conversation));
  $("prompt").value = "";
  if (await from.act("say", { text })) {
    from.open();
    $("scroller").scrollTop = $("scroller").scrollHeight;
  } else if (view === from) {
    $("prompt").value = text + $("prompt").value;
    keepDraft();
  }
}

function keepDraft() {
  sessionStorage.setItem(draftKey(), $("prompt").value.slice(0, 500_000));
}

function listen() {
  $("composer").onsubmit = send;
  $("prompt").onkeydown = submitOnEnter;
  $("prompt").oninput = keepDraft;
  $("skip").onclick = page.focus;
  $("stop").onclick = (click) => click.detail < 2 && view.act("stop").then(page.focus); // not a double click on Send
  $("menu").onclick = (click) => click.target.closest("a") && page.show("main");
  $("delete").onclick = async () => {
    if (!confirm("Delete this conversation for good?") || !(await view.act("delete"))) return;
    location.hash = "";
    list();
  };
  for (const pane of ["menu", "timeline"]) {
    $(`show-${pane}`).onclick = () => page.show(document.body.dataset.pane === pane ? "main" : pane);
  }
  addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || event.isComposing) return;
    if (document.body.dataset.pane !== "main") page.show("main");
    else if (view.status === "running") view.act("stop");
  });
  setInterval(() => document.hidden || !$("banner").hidden || list(), 3000);
}

async function start() {
  takeToken();
  addEventListener("hashchange", () => (takeToken() ? location.reload() : about && route()));
  addEventListener("storage", () => location.reload()); // another tab has brought a new token
  about = await call("about");
  $("source").textContent = about.title;
  $("model").textContent = about.model;
  $("kept").textContent = about.stored ? "" : "Conversations last until the server stops. Add --store to keep them.";
  const link = ({ name, mark }) => [{ href: address("tool", name) }, h("code", name), h(`span.tag.${mark}`, MARKS[mark])];
  fill($("tools"), about.tools.map((tool) => h("li", h("a", ...link(tool)))));
  fill($("cards"), about.tools.slice(0, 6).map((tool) => h("a", ...link(tool), h("p", tool.description))));
  listen();
  route();
}

start().catch(page.trouble);
