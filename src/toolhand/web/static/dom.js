// The only ways in which elements are made. A string always becomes a text node.

export const $ = (id) => document.getElementById(id);

/** `h("p.note", {title: "…"}, "text", child)`. Children that are null, undefined or false are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  fill(element, ...children);
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(2)) if (child || child === 0) element.append(child);
}

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  use.setAttribute("href", `#i-${name}`);
  svg.setAttribute("aria-hidden", "true");
  svg.append(use);
  return svg;
}

export const count = (number) => number.toLocaleString("en");

export function duration(seconds) {
  if (seconds < 0.001) return "<1 ms";
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  return `${seconds.toFixed(seconds < 100 ? 1 : 0)} s`;
}

const TAGS = new Set(
  "p span em strong s code pre br hr blockquote ul ol li a h1 h2 h3 h4 h5 h6 table thead tbody tr th td".split(" "),
);

/** A node of the server's markdown tree: text, or [tag, attributes, children]. */
export function prose(node) {
  if (typeof node === "string") return node;
  const [tag, { href, value, align }, children] = node;
  const element = h(TAGS.has(tag) ? tag : "span", children.map(prose));
  if (tag === "a" && /^https?:\/\//i.test(href)) {
    Object.assign(element, { href, title: href, target: "_blank", rel: "noopener noreferrer" });
  }
  if (value !== undefined) element.value = value;
  if (align) element.style.textAlign = align;
  return tag === "table" ? h("div.table", element) : element;
}
