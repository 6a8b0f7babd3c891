// The start screen: the relations that the index holds, and other things to begin with.

import { call } from "./api.js";
import { button, byId, counted, element, highlighted, keepingFocus, once } from "./dom.js";

const PHRASES = ["founded by", "born in", "married to", "part of", "located in"];
const DISCOVERY_SECONDS = 300;
const SENTENCES_SHOWN = 2;
let shownVersion;

function groupCard({ phrase, size, examples, query }, start) {
  const name = button(phrase, once(() => start(query)), { dir: "auto" });
  const sentences = examples.slice(0, SENTENCES_SHOWN).map((each) => element("p", { dir: "auto" }, ...highlighted(each)));
  return element("li", { className: "card" }, element("h3", {}, name, element("small", {}, counted(size, "pair"))), ...sentences);
}

// Asks for the groups once for each version of the index.
export async function showStart(info, start) {
  if (shownVersion === info.version) return;
  shownVersion = info.version;
  const starter = (query) => element("button", { onclick: once(() => start([query])) }, ...highlighted(query));
  const redraw = () => {
    byId("examples").replaceChildren(...info.examples.map((each) => element("li", {}, starter(each))));
    byId("phrases").replaceChildren(...PHRASES.map((text) => starter({ text })));
    byId("groups").replaceChildren();
  };
  keepingFocus(redraw, () => byId("text"));
  byId("samples").hidden = !info.examples.length;
  byId("discovery").textContent = "Looking for them…";
  try {
    const { groups } = await call("discover", null, { seconds: DISCOVERY_SECONDS });
    if (shownVersion !== info.version) return;
    byId("groups").replaceChildren(...groups.map((group) => groupCard(group, start)));
    byId("discovery").textContent = groups.length ? "Choose one to search for it" : "None stands out";
  } catch (error) {
    shownVersion = undefined;
    byId("discovery").textContent = error.message;
  }
}
