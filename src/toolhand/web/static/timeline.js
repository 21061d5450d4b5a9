// Each turn's requests and calls as bars on one clock, with what they add up to.

import { count, duration, fill, h } from "./dom.js";

const MAX_ROWS = 300; // of a turn; the sums cover all

export class Timeline {
  #turns = new Map();
  #stale = new Set();

  /** `reveal(id)` shows a call in the transcript. */
  constructor(element, reveal) {
    Object.assign(this, { element, reveal });
    fill(element);
  }

  add(item) {
    if (!this.#turns.has(item.turn)) {
      this.#turns.set(item.turn, { title: "", steps: new Map(), element: h("section.turn") });
      this.element.prepend(this.#turns.get(item.turn).element);
    }
    const turn = this.#turns.get(item.turn);
    if (item.kind === "user") turn.title = item.text.slice(0, 200);
    else turn.steps.set(item.id, item);
    this.#stale.add(turn);
  }

  /** `clock` is how far the latest turn has come, in seconds. */
  paint(clock) {
    for (const turn of this.#stale) {
      const steps = [...turn.steps.values()];
      this.#paint(turn, steps, clock);
      if (!steps.some((step) => step.start !== undefined && step.seconds === undefined)) this.#stale.delete(turn);
    }
  }

  #paint(turn, steps, clock) {
    const span = ({ start, seconds }) => [start, start + (seconds ?? Math.max(0, clock - start))];
    const parents = new Set(steps.map((step) => step.parent));
    const timed = steps.filter((step) => step.start !== undefined);
    const spans = (kind) => timed.filter((step) => step.kind === kind && !parents.has(step.id)).map(span);
    const [model, tools] = [spans("request"), spans("call")];
    const end = timed.reduce((latest, step) => Math.max(latest, span(step)[1]), 0);
    const overlap = total([...model, ...tools]) - covered([...model, ...tools]);
    const tokens = (key) => steps.reduce((sum, step) => sum + (step.tokens?.[key] ?? 0), 0);
    const figure = (label, value) => h("div", h("dt", label), h("dd", value));

    const row = (step) => {
      const track = h("span.track");
      let time = "";
      if (step.start !== undefined) {
        const [from, to] = span(step);
        const bar = track.appendChild(h("span.bar"));
        bar.style.left = `min(${(100 * from) / end}%, 100% - 3px)`;
        bar.style.width = `${(100 * (to - from)) / end}%`;
        time = duration(to - from);
      }
      const spent = step.tokens && `${count(step.tokens.input)} in, ${count(step.tokens.output)} out`;
      if (!time) track.append(spent || step.state?.replace("_", " ") || "");
      const parts = [h("span.label", step.name), track, h("span.time", time)];
      const element =
        step.kind === "call"
          ? h("button.step.tool", { type: "button", title: step.name, onclick: () => this.reveal(step.id) }, parts)
          : h("div.step.model", { title: spent ? `Tokens: ${spent}` : "" }, parts);
      element.dataset.state = step.state ?? "";
      return element;
    };

    fill(
      turn.element,
      h("h3", h("span", turn.title), timed.length > 0 && h("span.time", duration(end))),
      timed.length > 0 &&
        h(
          "dl.figures",
          figure("Model", duration(total(model))),
          figure("Tools", tools.length ? duration(total(tools)) : "–"),
          figure("Overlap", overlap > 0.005 ? duration(overlap) : "–"),
        ),
      steps.slice(-MAX_ROWS).map(row),
      h(
        "p.tokens",
        `Tokens: ${count(tokens("input"))} in`,
        tokens("cached") > 0 && ` (${count(tokens("cached"))} cached)`,
        `, ${count(tokens("output"))} out`,
      ),
    );
  }
}

const total = (spans) => spans.reduce((sum, [from, to]) => sum + to - from, 0);

function covered(spans) {
  let [sum, reached] = [0, 0];
  for (const [from, to] of spans.sort((a, b) => a[0] - b[0])) {
    sum += Math.max(0, to - Math.max(from, reached));
    reached = Math.max(reached, to);
  }
  return sum;
}
