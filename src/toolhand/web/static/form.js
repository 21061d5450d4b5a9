// A form from a tool's JSON Schema. It checks nothing: the server does, as it would for a model.
// Each field reads as JSON text, or undefined if it is left out, so that no number is rounded on its way.

import { h } from "./dom.js";

const MAX_DEPTH = 3; // of fields within fields; anything deeper is written as JSON
export const MARKS = { observation: "reads", action: "acts", confirm: "asks first", deny: "denied" };

/** `run(json)` gets the arguments. */
export function toolForm(tool, run, stop) {
  const fields = group(tool.parameters, tool.parameters, 0);
  const raw = h("textarea.code", { rows: 6, hidden: true, spellcheck: false, ariaLabel: "Arguments as JSON" });
  const toggle = h("button.plain.toggle", { type: "button" }, "Edit as JSON");
  toggle.onclick = () => {
    raw.value = fields.read() ?? "{}";
    [raw.hidden, fields.element.hidden] = [!raw.hidden, raw.hidden];
    toggle.textContent = raw.hidden ? "Edit as JSON" : "Back to the form";
  };
  const form = h(
    "form.tool-form",
    h("h2", h("code", tool.name), h(`span.tag.${tool.mark}`, MARKS[tool.mark])),
    tool.description && h("p.about", tool.description),
    fields.element,
    raw,
    h("div.choices", h("button.primary.run", "Run"), h("button.stop", { type: "button", onclick: stop }, "Stop"), toggle),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    run(raw.hidden ? (fields.read() ?? "{}") : raw.value);
  };
  return form;
}

/** Enter submits, and Shift+Enter starts a line. */
export function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!event.repeat) event.target.form.requestSubmit();
}

function group(schema, root, depth, wanted = true) {
  const fields = Object.entries(schema.properties ?? {}).map(([name, inner]) => {
    const required = (schema.required ?? []).includes(name);
    return { name, ...field(name, resolve(inner, root), required, wanted && required, root, depth) };
  });
  const read = () => {
    const given = fields.map(({ name, read }) => [JSON.stringify(name), read()]).filter(([, json]) => json !== undefined);
    return given.length || wanted ? `{${given.map((pair) => pair.join(": ")).join(", ")}}` : undefined;
  };
  return { element: h("div.fields", fields.map((each) => each.element)), read };
}

/** The schema behind a reference, and without the choice of null. */
function resolve(schema, root, hops = 0) {
  if (typeof schema !== "object" || hops > 10) return {};
  const { $ref, anyOf, ...rest } = schema;
  if ($ref) {
    const target = $ref.split("/").slice(1).reduce((node, key) => node?.[key], root);
    return { ...resolve(target, root, hops + 1), ...rest };
  }
  const choices = anyOf ?? (Array.isArray(rest.type) ? rest.type.map((type) => ({ type })) : null);
  if (!choices) return rest;
  const real = choices.filter((choice) => choice.type !== "null");
  const only = real.length === 1 ? resolve(real[0], root, hops + 1) : {};
  return { ...only, ...rest, type: only.type, nullable: real.length < choices.length };
}

/** A `wanted` field must have a value, since all that it is inside of are required too. */
function field(name, schema, required, wanted, root, depth) {
  const kind = schema.enum ? "choice" : (schema.format ?? schema.type ?? "JSON");
  const label = [h("code", name), h("span.kind", required ? kind : `${kind}, optional`)];
  const help = schema.description && h("span.help", schema.description);
  if (Object.keys(schema.properties ?? {}).length > 0 && depth < MAX_DEPTH) {
    const inner = group(schema, root, depth + 1, wanted && !schema.nullable);
    const read = () => inner.read() ?? (wanted ? "null" : undefined);
    return { element: h("fieldset", h("legend", label), help, inner.element), read };
  }
  const usual = (schema.default ?? null) === null ? "" : JSON.stringify(schema.default);
  const choices = schema.enum ?? (schema.type === "boolean" ? [true, false] : null);
  let input;
  if (choices) {
    const option = (value) => h("option", { value: JSON.stringify(value) }, String(value));
    const none = (!wanted || schema.nullable) && h("option", { value: "" }, usual ? `Default: ${usual}` : "–");
    input = h("select", none, choices.map(option));
  } else {
    const placeholder = usual || { array: "[…]", object: "{…}" }[schema.type] || "";
    const selector = schema.type === "string" ? "textarea" : "textarea.code";
    input = h(selector, { rows: 1, placeholder, spellcheck: false, onkeydown: submitOnEnter });
  }
  input.dataset.name = name;
  const read = () => {
    const { value } = input;
    if (value === "" && wanted && schema.nullable) return "null";
    if (schema.type === "string" && !choices) return value === "" && !wanted ? undefined : JSON.stringify(value);
    return value.trim() === "" ? undefined : asJson(value);
  };
  return { element: h("label", h("span", label), input, help), read };
}

function asJson(text) {
  try {
    JSON.parse(text);
    return text;
  } catch {
    return JSON.stringify(text);
  }
}
