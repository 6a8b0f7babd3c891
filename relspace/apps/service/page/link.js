// A query as the address's fragment, which browsers keep out of requests and so out of logs.

export const FILTERS = ["head", "head_type", "tail", "tail_type", "entity", "type", "label"];
export const DEFAULT_K = 20;

// Only what a query needs of a record.
export function bare({ text, h, t }) {
  const entity = (given) => given && { pos: given.pos, type: given.type };
  return { text, h: entity(h), t: entity(t) };
}

// Equal for the same text with the same marks.
export const identity = ({ text, h, t }) => JSON.stringify([text, h?.pos, t?.pos]);

export function toFragment({ sentence, also, settings }) {
  const fields = new URLSearchParams({ q: sentence.text });
  for (const role of "ht") {
    const { pos, type } = sentence[role] ?? {};
    if (pos) fields.set(role, [...pos, ...(type ? [type] : [])].join("-"));
  }
  for (const name of [...FILTERS, "per"]) if (settings[name]) fields.set(name, settings[name]);
  if (settings.k !== DEFAULT_K) fields.set("k", settings.k);
  if (settings.hide_names) fields.set("hide_names", "1");
  if (also.length) fields.set("also", JSON.stringify(also));
  return `#${fields}`;
}

function examplesIn(json) {
  try {
    const isSpan = ({ pos }) => pos.length === 2 && pos.every(Number.isInteger);
    return JSON.parse(json).filter(({ text, h, t }) => typeof text === "string" && isSpan(h) && isSpan(t));
  } catch {
    return []; // none, or a link that was cut short
  }
}

export function fromFragment(fragment) {
  const fields = new URLSearchParams(fragment.slice(1));
  const entity = (role) => {
    const found = /^(\d+)-(\d+)(?:-(.+))?$/.exec(fields.get(role) ?? "");
    return found ? { pos: [Number(found[1]), Number(found[2])], type: found[3] } : undefined;
  };
  const settings = Object.fromEntries([...FILTERS, "per"].map((name) => [name, fields.get(name)]));
  return {
    sentence: { text: fields.get("q") ?? "", h: entity("h"), t: entity("t") },
    also: examplesIn(fields.get("also")),
    settings: { ...settings, k: fields.get("k") ?? DEFAULT_K, hide_names: fields.has("hide_names") },
  };
}
