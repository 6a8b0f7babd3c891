// What stands beside the hits: the votes, the map and the classifier's answer.

import { button, byId, element, highlighted, once } from "./dom.js";
import { labelsOf } from "./hits.js";

const COLOURS = 7;
const MAP = { halfWidth: 150, leastHalfHeight: 50, margin: 14 };

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// The commonest labels get a colour each, and the others share grey.
export function colours(votes) {
  const ranked = votes.slice(0, COLOURS).map(({ label }) => label);
  return (label) => `colour-${ranked.indexOf(label) + 1}`;
}

export function showVotes(votes, colourOf, filter) {
  const rows = votes.map(({ label, votes, share }) => {
    const bar = element("span", { className: "bar" });
    bar.style.width = `${100 * share}%`;
    const name = button(label, once(() => filter(label)), { className: "label", title: "Show only this label", name: `vote ${label}` });
    return element("li", { className: colourOf(label) }, name, element("b", {}, votes), bar);
  });
  byId("votes").replaceChildren(...rows);
  byId("voted").hidden = !votes.length;
}

export function showMap({ map: places, hits }, colourOf, rowOf) {
  const scale = MAP.halfWidth - MAP.margin;
  const halfHeight = Math.max(MAP.leastHalfHeight, ...places.map(([, y]) => Math.abs(y) * scale + MAP.margin));
  const [query, ...points] = places.map(([x, y]) => [x * scale, y * scale]);
  const dots = points.flatMap(([cx, cy], i) => {
    const row = rowOf(hits[i]);
    if (!row) return [];
    const dot = shape("circle", { cx, cy, r: 5.5, class: colourOf(labelsOf(hits[i])[0]) }, shape("title", {}, hits[i].text));
    const light = (on) => () => [dot, row].forEach((node) => node.classList.toggle("lit", on));
    dot.onmouseenter = row.onmouseenter = light(true);
    dot.onmouseleave = row.onmouseleave = light(false);
    dot.onclick = () => row.focus();
    return [dot];
  });
  byId("map").setAttribute("viewBox", [-MAP.halfWidth, -halfHeight, 2 * MAP.halfWidth, 2 * halfHeight].join(" "));
  byId("map").replaceChildren(...dots.reverse(), shape("path", { d: `M${query.join(" ")}m0-9 9 9-9 9-9-9z` }));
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

// An error stands for a prediction that could not be had.
export function showPrediction(prediction, sentence) {
  byId("classified").hidden = !prediction;
  if (!prediction) return;
  if (prediction instanceof Error) {
    byId("prediction").replaceChildren(element("small", {}, `No answer. ${prediction.message}`));
    byId("reason").hidden = true;
    return;
  }
  const score = element("span", { title: "Probability" }, `${Math.round(100 * prediction.score)}%`);
  byId("prediction").replaceChildren(element("b", {}, prediction.relations.join(", ")), score);
  showReason(prediction, sentence);
}
