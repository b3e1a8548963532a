// Every element is made here, and strings only ever become text nodes.

const MORE = 50;

export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const button = (text, onclick, attributes = {}) =>
  h("button", { type: "button", onclick, ...attributes }, text);

export function bar(share, kind = "") {
  const filled = h("span");
  filled.style.width = `${100 * Math.min(Math.max(share || 0, 0), 1)}%`;
  return h("span", { class: `bar ${kind}`, "aria-hidden": "true" }, filled);
}

// A form that hands its submission to `submit`, with a place for what goes wrong.
export function form(submit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  return h("form", { class: "card", autocomplete: "off", onsubmit }, children);
}

export const problem = () => h("p", { id: "problem", role: "alert" });

// The first `most` of a long list, with a search box and a button for the others.
export function searchable(things, most, textOf, draw, label) {
  const [list, rest] = [h("div"), h("p", { class: "quiet" })];
  const search = h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    oninput: () => show(most),
    onkeydown: (event) => event.key === "Enter" && event.preventDefault(),
  });
  const show = (count) => {
    const query = search.value.trim().toLowerCase();
    const found = things.filter((thing) => textOf(thing).toLowerCase().includes(query));
    const more = () => {
      show(count + MORE);
      const next = list.children[count];
      (next.querySelector("input, select") ?? next).focus();
    };
    const text = `Show ${Math.min(found.length - count, MORE)} more`;
    fill(list, found.slice(0, count).map(draw));
    fill(rest, found.length > count && button(text, more, { class: "link" }), !found.length && "No match.");
  };
  show(most);
  return things.length <= most ? list : [search, list, rest];
}
