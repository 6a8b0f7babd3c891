// The filters and the other settings of a search, and the names that the filters suggest.

import { call } from "./api.js";
import { byId, counted, element } from "./dom.js";
import { DEFAULT_K, FILTERS } from "./link.js";

const PAUSE_MS = 120;
const fields = byId("query").elements;
let usualPer = "pair";
let pause;

// As /search takes them.
export function readSettings() {
  const k = Math.min(Math.max(Math.round(fields.k.value || DEFAULT_K), fields.k.min), fields.k.max);
  const per = fields.per.checked ? "sentence" : "pair";
  const filters = Object.fromEntries(FILTERS.map((name) => [name, fields[name].value.trim() || null]));
  return { ...filters, k, hide_names: fields.hide_names.checked, per: per === usualPer ? null : per };
}

export function showSettings(settings) {
  for (const name of [...FILTERS, "k"]) fields[name].value = settings[name] ?? "";
  fields.hide_names.checked = settings.hide_names;
  fields.per.checked = (settings.per ?? usualPer) === "sentence";
  if (FILTERS.some((name) => settings[name])) byId("filters").open = true;
}

export function offerChoices({ labels, types, per }) {
  const settings = readSettings();
  usualPer = per;
  fields.per.checked = (settings.per ?? per) === "sentence";
  for (const [id, values] of Object.entries({ labels, types })) {
    byId(id).replaceChildren(...values.map((value) => element("option", { value })));
  }
}

async function suggest(field) {
  const typed = field.value;
  const { names } = await call("names", { typed, role: field.name });
  if (typed !== field.value) return;
  field.list.replaceChildren(...names.map(({ name, rows }) => element("option", { value: name, label: counted(rows, "pair") })));
}

for (const field of [fields.head, fields.tail, fields.entity]) {
  field.oninput = field.onfocus = () => {
    clearTimeout(pause);
    pause = setTimeout(() => suggest(field).catch(() => field.list.replaceChildren()), PAUSE_MS);
  };
}
byId("filters").open = matchMedia("(min-width: 801px)").matches;
