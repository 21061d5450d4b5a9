// One conversation on the page, or the tries of one tool: it follows the server's feed, and draws what changes.

import { call, follow, request } from "./api.js";
import { $, fill, h } from "./dom.js";
import { draw, question } from "./items.js";
import { Timeline } from "./timeline.js";

const SPOKEN = { running: "Working.", paused: "A call needs your answer.", done: "Done.", unfinished: "No answer." };

export class View {
  status = "loading";
  #ended = new AbortController();
  #views = new Map();
  #addresses = [];
  #clock = [0, 0]; // the server's, and ours when we heard it

  /** For a tool's tries, `conversation` is null. `page` has `trouble(error)`, `changed()` and `show(pane)`. */
  constructor(conversation, tool, page) {
    Object.assign(this, { conversation, tool, page });
    this.#clear();
    this.ticker = setInterval(() => this.#tick(), 200);
  }

  open() {
    this.following ??= follow(this.conversation, this.#ended.signal, this.#apply, this.page.trouble);
  }

  close() {
    this.#ended.abort();
    clearInterval(this.ticker);
    this.#clear();
  }

  get isEmpty() {
    return this.#views.size === 0;
  }

  /** Ask the server to do something here, and say whether it did. */
  async act(name, body = {}) {
    if (this.acting) return false;
    this.acting = true;
    try {
      await call(name, name === "attempt" ? body : { conversation: this.conversation, ...body });
      this.page.trouble(null);
      return true;
    } catch (error) {
      this.page.trouble(error);
      return false;
    } finally {
      this.acting = false;
    }
  }

  #clear() {
    for (const address of this.#addresses.splice(0)) URL.revokeObjectURL(address);
    for (const id of ["log", "asks", "tries"]) fill($(id));
    this.#views.clear();
    this.title = "";
    this.timeline = new Timeline($("turns"), this.#reveal);
  }

  #apply = ({ items, clock }, afresh) => {
    this.#clock = [clock, performance.now()];
    if (!items.length) return;
    if (afresh) this.#clear();
    const isMinor = (item) => item.state === "streaming" && this.#views.has(item.id);
    const news = !items.every(isMinor);
    this.#keepingToTheEnd(() => items.forEach((item) => this.#place(item)));
    if (news) {
      this.#tick();
      this.page.changed();
    }
  };

  #keepingToTheEnd(change) {
    const scroller = $("scroller");
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
    change();
    if (atEnd && !this.tool) scroller.scrollTop = scroller.scrollHeight;
  }

  #tick() {
    const [clock, heard] = this.#clock;
    this.timeline.paint(clock + (performance.now() - heard) / 1000);
  }

  #place(item) {
    if (item.kind === "state") return this.#stand(item);
    if (this.tool && !(item.kind === "call" && item.name === this.tool)) return;
    if (!this.tool && ["user", "call", "request"].includes(item.kind)) this.timeline.add(item);
    if (item.kind === "request") return;
    if (item.kind === "user") this.title ||= item.text.slice(0, 200);
    if (!this.#views.has(item.id)) {
      const view = draw(item, this.#picture);
      this.#views.set(item.id, view);
      if (this.tool) {
        view.details.open = true;
        $("tries").prepend(view.element);
      } else (this.#views.get(item.parent)?.inner ?? $("log")).append(view.element);
    }
    this.#views.get(item.id).update(item);
  }

  #stand({ status, pending }) {
    this.status = status;
    $("status").textContent = SPOKEN[status] ?? "";
    const ask = (each) => question(each, (verdict, result) => this.#answer("answer", { id: each.id, verdict, result }));
    const again = h("button.again", { type: "button", onclick: () => this.#answer("resume") }, "Go on from here");
    fill(
      $("asks"),
      pending.map(ask),
      status === "running" && !this.tool && h("div.working", h("i"), h("i"), h("i")),
      status === "unfinished" && !this.tool && again,
      status === "elsewhere" && h("p.note", "Another process is running this conversation."),
    );
  }

  async #answer(name, body) {
    // The button is about to go, and the keyboard's place must not go with it.
    if ((await this.act(name, body)) && matchMedia("(hover: hover)").matches) this.page.focus();
  }

  #picture = (number) => {
    const image = h("img", { alt: "An image from this step" });
    const link = h("a.picture", { target: "_blank" });
    const load = async () => {
      const response = await request("image", { conversation: this.conversation, number }, this.#ended.signal);
      link.href = image.src = URL.createObjectURL(await response.blob());
      this.#addresses.push(image.src);
      await image.decode();
      this.#keepingToTheEnd(() => link.append(image));
    };
    load().catch(() => fill(link, "[The image could not be shown.]"));
    return link;
  };

  #reveal = (id) => {
    const { details } = this.#views.get(id);
    this.page.show("main");
    details.open = true;
    details.scrollIntoView({ block: "center" });
    details.firstChild.focus({ preventScroll: true });
  };
}
