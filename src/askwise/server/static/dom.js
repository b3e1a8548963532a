// Every element is made here, and strings only ever become text nodes.

const MORE = 50;

// An element. An attribute such as `onclick` is a listener, and one that is false or null is left out.
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

// Replace the children of `element`. They may be nested lists, and those that are false or null are left out.
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const byId = (id) => document.getElementById(id);
export const heading = (text) => h("h2", { tabindex: -1, dir: "auto" }, text);
export const quiet = (...text) => h("p", { class: "quiet" }, text);
export const row = (...children) => h("div", { class: "row" }, children);
export const actions = (...buttons) => h("div", { class: "row actions" }, buttons);

export const button = (text, onclick, attributes = {}) => h("button", { type: "button", onclick, ...attributes }, text);
export const link = (text, onclick, attributes = {}) => button(text, onclick, { class: "link", ...attributes });

export function bar(share, kind = "") {
  const filled = h("span");
  const clamped = Math.min(Math.max(share || 0, 0), 1);
  filled.style.width = `${100 * clamped}%`;
  return h("span", { class: `bar ${kind}`, "aria-hidden": "true" }, filled);
}

// The first `most` of a long list, with a search box and a button for the others.
export function searchable(things, { most, label, textOf, draw }) {
  const list = h("div");
  const footer = quiet();
  const search = h("input", { type: "search", placeholder: label, "aria-label": label, oninput: () => show(most) });

  function show(count) {
    const query = search.value.trim().toLowerCase();
    const found = things.filter((thing) => textOf(thing).toLowerCase().includes(query));
    const hidden = found.length - count;
    fill(list, found.slice(0, count).map(draw));
    if (hidden > 0) fill(footer, link(`Show ${Math.min(hidden, MORE)} more`, () => showMore(count)));
    else fill(footer, found.length === 0 && "No match.");
  }

  function showMore(count) {
    show(count + MORE);
    const firstNew = list.children[count];
    (firstNew.querySelector("input, select") ?? firstNew).focus();
  }

  show(most);
  return things.length <= most ? list : [search, list, footer];
}
