// How each kind of item is drawn. `draw(item)` makes a view, whose `update(item)` keeps it current.

import { count, duration, fill, h, icon, prose } from "./dom.js";

const STATES = {
  waiting: ["skipped", "waiting"],
  running: ["running", "running"],
  asking: ["paused", "needs an answer"],
  paused: ["paused", "paused"],
  ok: ["ok", ""],
  failed: ["failed", "failed"],
  rejected: ["failed", "rejected"],
  denied: ["skipped", "denied"],
  skipped: ["skipped", "skipped"],
  blocked: ["skipped", "blocked"],
  cut_off: ["unsure", "cut off"],
  unknown: ["unsure", "interrupted"],
};

/** `picture(number)` gives an element for an image. */
export function draw(item, picture) {
  const view = { user, note, text, thought, call }[item.kind](picture);
  view.element.dataset.id = item.id;
  return view;
}

function user(picture) {
  const element = h("div.user");
  return { element, update: (item) => fill(element, item.text, item.images.map(picture)) };
}

function note() {
  const element = h("p.note");
  const update = (item) => {
    element.textContent = item.text;
    element.classList.toggle("error", item.tone === "error");
  };
  return { element, update };
}

function text() {
  const element = h("div.prose");
  let settled = 0;
  const update = ({ state, prose: { keep, blocks, tail } }) => {
    // Only the end is touched, so that the cost of a piece does not grow with the answer.
    for (; settled > keep; settled--) element.lastChild.remove();
    for (const node of [...blocks, ...tail]) element.append(prose(node));
    settled = keep + blocks.length + tail.length;
    element.dataset.state = state;
  };
  return { element, update };
}

function thought() {
  const body = text();
  return { element: h("details.thought", h("summary", "Reasoning"), body.element), update: body.update };
}

function call(picture) {
  const [head, body, inner] = [h("summary"), h("div.body"), h("div.inner")];
  const details = h("details", head, body);
  const element = h("div.call", details, inner);
  let drawn;
  const update = (item) => {
    const [sign, word] = STATES[item.state];
    const { result, images = [] } = item;
    const table = result?.table;
    const gist = table ? `${count(table.height)} ${table.height === 1 ? "row" : "rows"}` : result?.brief;
    element.dataset.sign = sign;
    element.dataset.state = item.state;
    fill(
      head,
      h("span.sign", icon(sign)),
      h("span.name", item.name),
      h("span.given", item.arguments.map(([name, value]) => `${name}=${value.slice(0, 120)}`).join(", ")),
      item.progress && h("span.progress", item.progress),
      item.state === "ok" && !images.length && h("span.gist", gist),
      item.approved && h("span.tag.approved", "approved"),
      word && !item.progress && h("span.tag.state", word),
      item.seconds !== undefined && h("span.time", duration(item.seconds)),
    );
    const now = JSON.stringify([result, images]);
    if (now === drawn) return;
    drawn = now;
    const raw = result && h("pre.result", result.text);
    const rich = Boolean(table || images.length);
    const plain = h("div.plain-parts", argumentList(item.arguments), raw);
    fill(
      body,
      table && grid(table),
      images.length > 0 && h("div.pictures", images.map(picture)),
      rich ? h("details.more", h("summary", table ? extent(table) : "Arguments, and what the model saw"), plain) : plain,
      result?.traceback && h("details.more", h("summary", "Traceback"), h("div.plain-parts", h("pre", result.traceback))),
    );
    if (rich || sign === "failed" || sign === "unsure") details.open = true;
  };
  return { element, inner, details, update };
}

function extent({ rows, height, columns, width }) {
  const cut = [];
  if (rows.length < height) cut.push(`${rows.length} of ${count(height)} rows`);
  if (columns.length < width) cut.push(`${columns.length} of ${count(width)} columns`);
  return `${cut.length ? `The first ${cut.join(" and ")}. ` : ""}Arguments, and what the model saw`;
}

function grid({ columns, numeric, rows }) {
  const line = (tag, cells) => h("tr", cells.map((cell, place) => h(numeric[place] ? `${tag}.number` : tag, cell)));
  const table = h("table", h("thead", line("th", columns)), h("tbody", rows.map((row) => line("td", row))));
  return h("div.table", { tabIndex: 0, role: "group", ariaLabel: "Result" }, table);
}

function argumentList(pairs) {
  return pairs.length > 0 && h("dl.arguments", pairs.map(([name, value]) => [h("dt", name), h("dd", value)]));
}

/** The question for a pending call. `answer(verdict, result)` sends the answer. */
export function question({ name, reason, arguments: given }, answer) {
  // The second click of a double click must not answer the question that has taken this one's place.
  const button = (selector, label, verdict) =>
    h(selector, { type: "button", onclick: (click) => click.detail < 2 && answer(verdict, outcome.value || "Done.") }, label);
  const outcome = h("input", { placeholder: "Its result, if you know it", ariaLabel: "Its result" });
  const approval = reason === "approval";
  return h(
    "section.question",
    { role: "group", ariaLabel: `Question about ${name}` },
    approval ? h("h3", "Run ", h("code", name), "?") : h("h3", "Did ", h("code", name), " take effect?"),
    !approval && h("p", "Its process ended while it ran. Check before you run it again."),
    argumentList(given),
    !approval && h("div.choices", outcome, button("button.happened", "It happened", "result")),
    h(
      "div.choices",
      button(approval ? "button.primary.approve" : "button.approve", approval ? "Approve" : "Run it again", "approve"),
      button("button.deny", approval ? "Deny" : "Go on without it", "deny"),
    ),
  );
}
