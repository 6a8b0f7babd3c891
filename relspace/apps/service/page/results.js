// Draws an answer: the hits, the votes and the map.

import { byId, element, highlighted } from "./dom.js";

const COLOURS = 7;
const MAP = { halfWidth: 150, leastHalfHeight: 50, margin: 14 };

const labelsOf = (hit) => [hit.relation ?? []].flat();
const button = (text, onclick, properties) => element("button", { type: "button", onclick, ...properties }, text);

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function hitRow(hit, colourOf, actions) {
  const labels = labelsOf(hit).map((label) => element("span", { className: `label ${colourOf(label)}` }, label));
  return element(
    "li",
    { tabIndex: -1 },
    element("span", { className: "score", title: "Cosine to the query" }, hit.score.toFixed(3)),
    element("p", { dir: "auto" }, ...highlighted(hit)),
    element(
      "div",
      { className: "row" },
      ...labels,
      element("span", { className: "source" }, hit.id ?? ""),
      button("More like this", () => actions.start(hit), { className: "quiet" }),
      button("Add to query", () => actions.add(hit), { className: "quiet" }),
    ),
  );
}

function voteRow({ label, votes, share }, colourOf, actions) {
  const bar = element("span", { className: "bar" });
  bar.style.width = `${100 * share}%`;
  const name = button(label, () => actions.filter(label), { className: "label", title: "Show only this label" });
  return element("li", { className: colourOf(label) }, name, element("b", {}, votes), bar);
}

function drawMap(places, hits, rows, colourOf) {
  const scale = MAP.halfWidth - MAP.margin;
  const halfHeight = Math.max(MAP.leastHalfHeight, ...places.map(([, y]) => Math.abs(y) * scale + MAP.margin));
  const [query, ...points] = places.map(([x, y]) => [x * scale, y * scale]);
  const dots = points.map(([cx, cy], i) => {
    const title = shape("title", {}, hits[i].text);
    const dot = shape("circle", { cx, cy, r: 5.5, class: colourOf(labelsOf(hits[i])[0]) }, title);
    const light = (on) => () => [dot, rows[i]].forEach((node) => node.classList.toggle("lit", on));
    dot.onmouseenter = rows[i].onmouseenter = light(true);
    dot.onmouseleave = rows[i].onmouseleave = light(false);
    dot.onclick = () => rows[i].focus();
    return dot;
  });
  byId("map").setAttribute("viewBox", [-MAP.halfWidth, -halfHeight, 2 * MAP.halfWidth, 2 * halfHeight].join(" "));
  byId("map").replaceChildren(...dots.reverse(), shape("path", { d: `M${query.join(" ")}m0-9 9 9-9 9-9-9z` }));
}

export function showAnswer({ hits, votes, map }, actions) {
  const ranked = votes.slice(0, COLOURS).map(({ label }) => label);
  const colourOf = (label) => `colour-${ranked.indexOf(label) + 1}`;
  const rows = hits.map((hit) => hitRow(hit, colourOf, actions));
  byId("hits").replaceChildren(...rows);
  byId("votes").replaceChildren(...votes.slice(0, COLOURS).map((vote) => voteRow(vote, colourOf, actions)));
  byId("voted").hidden = !votes.length;
  drawMap(map, hits, rows, colourOf);
}

function groundRow(kind, name, weight, relation) {
  const bar = element("span", { className: "bar" });
  bar.style.width = `${100 * weight}%`;
  const title = `In training, this share of its labels were ${relation}`;
  const text = element("span", {}, element("small", {}, kind), element("bdi", {}, name));
  return element("li", { className: kind.toLowerCase(), title }, text, element("b", {}, weight.toFixed(2)), bar);
}

function showReason(reason, sentence) {
  const { relation, types, trigger, trigger_node: node, trigger_source: source } = reason;
  const rows = types ? [groundRow("Types", types.join(" → "), reason.types_weight, relation)] : [];
  if (source) {
    const name = !trigger ? "none" : `“${trigger}”` + (trigger.toLowerCase() === node ? "" : `, nearest to “${node}”`);
    rows.push(groundRow("Trigger", name, reason.trigger_weight, relation));
  }
  byId("reason").hidden = !rows.length;
  byId("explained").replaceChildren(...(trigger ? highlighted(sentence, reason.trigger_pos) : []));
  byId("grounds").replaceChildren(...rows);
  byId("derived").hidden = source !== "derived";
}

export function showPrediction(prediction, sentence) {
  byId("classified").hidden = !prediction;
  if (!prediction) return;
  const score = element("span", { title: "Probability" }, `${Math.round(100 * prediction.score)}%`);
  byId("prediction").replaceChildren(element("b", {}, prediction.relations.join(", ")), score);
  showReason(prediction, sentence);
}
