// Elements are built from nodes and never from markup, so text from the index stays text.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// A sentence's text as nodes, with its head, tail and trigger marked. Spans count code points, and may overlap.
export function highlighted({ text, h, t }, trigger = null) {
  const points = [...text];
  const roles = Object.entries({ head: h, tail: t, trigger: trigger && { pos: trigger } }).filter(([, entity]) => entity);
  const cuts = [...new Set([0, points.length, ...roles.flatMap(([, { pos }]) => pos)])].sort((a, b) => a - b);
  return cuts.slice(1).map((end, i) => {
    const piece = points.slice(cuts[i], end).join("");
    const inside = roles.filter(([, { pos }]) => pos[0] <= cuts[i] && end <= pos[1]).map(([role]) => role);
    return inside.length ? element("mark", { className: inside.join(" "), title: inside.join(", ") }, piece) : piece;
  });
}

export const button = (text, onclick, properties) => element("button", { type: "button", onclick, ...properties }, text);

// What the first click of a double click moved under the pointer must not get the second.
export const once = (action) => (event) => event.detail < 2 && action();

export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

// If `redraw` takes the focused element away, its place goes to the one of the same `name`, or to the fallback.
export function keepingFocus(redraw, fallback) {
  const focused = document.activeElement;
  redraw();
  if (focused === document.body || (focused.isConnected && focused.offsetParent && !focused.disabled)) return;
  const twin = focused.name && [...document.getElementsByName(focused.name)].find((each) => each !== focused);
  (twin || fallback())?.focus({ preventScroll: true });
}
