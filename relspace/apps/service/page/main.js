import { byId, element, highlighted } from "./dom.js";
import { Editor } from "./editor.js";
import { FILTERS, bare, fromFragment, toFragment } from "./link.js";
import { showAnswer, showPrediction } from "./results.js";

const PHRASES = ["founded by", "born in", "married to", "part of", "located in"];

const form = byId("query");
const editor = new Editor(() => form.requestSubmit());
let info = {};
let also = [];
let newest = 0;

const actions = {
  start(sentence) {
    editor.show(bare(sentence));
    also = [];
    scrollTo({ top: 0 });
    submit();
  },
  add(sentence) {
    if (!also.some((each) => JSON.stringify(each) === JSON.stringify(bare(sentence)))) also.push(bare(sentence));
    submit();
  },
  filter(label) {
    form.elements.label.value = form.elements.label.value === label ? "" : label;
    submit();
  },
};

async function call(path, body) {
  const headers = { "Content-Type": "application/json" };
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  const request = body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers };
  const response = await fetch(path, request).catch(() => Promise.reject(Error("The service does not answer.")));
  byId("sign-in").hidden = response.status !== 401;
  if (response.status === 401) throw Error(sessionStorage.token ? "That token was not accepted." : "");
  if (response.ok) return response.json();
  throw Error((await response.json().catch(() => ({}))).detail ?? `The service answered ${response.status}.`);
}

function say(text, isError = false) {
  Object.assign(byId("status"), { textContent: text, className: isError ? "error" : "" });
}

function currentQuery() {
  const settings = Object.fromEntries([...FILTERS, "k"].map((name) => [name, form.elements[name].value.trim()]));
  return { sentence: editor.sentence, also, settings: { ...settings, hide_names: form.elements.hide_names.checked } };
}

function showFurtherExamples() {
  const rows = also.map((sentence) => {
    const onclick = () => {
      also = also.filter((each) => each !== sentence);
      submit();
    };
    const remove = element("button", { type: "button", className: "quiet", onclick }, "Remove");
    return element("li", {}, element("span", { dir: "auto" }, ...highlighted(sentence)), remove);
  });
  byId("also").replaceChildren(...rows);
}

function submit() {
  const fragment = toFragment(currentQuery());
  if (fragment !== location.hash) history.pushState(null, "", fragment);
  search();
}

async function search() {
  const turn = ++newest;
  const { sentence, settings } = currentQuery();
  const isMarked = Boolean(sentence.h && sentence.t);
  const query = [isMarked ? sentence : sentence.text.trim(), ...also].filter(Boolean);
  showFurtherExamples();
  byId("start").hidden = query.length > 0 || !info.examples;
  byId("results").ariaBusy = "true";
  try {
    if (!query.length) throw Error("");
    if (!isMarked && (sentence.h || sentence.t)) throw Error("Mark both entities, or clear the marks.");
    const filters = Object.fromEntries(FILTERS.map((name) => [name, settings[name] || null]));
    const [answer, classified] = await Promise.all([
      call("search", { query, ...filters, k: Number(settings.k), hide_names: settings.hide_names, map: true }),
      isMarked && info.classifies ? call("classify", { sentences: [sentence], explain: info.explains }).catch(() => null) : null,
    ]);
    if (turn !== newest) return;
    showAnswer(answer, actions);
    showPrediction(classified?.predictions[0], sentence);
    const kind = query.length > 1 ? `the mean of ${query.length} examples` : isMarked ? "the sentence" : "these words";
    say(answer.hits.length ? `The ${answer.hits.length} nearest to ${kind}` : "No sentence passes these filters.");
    byId("results").hidden = !answer.hits.length;
  } catch (error) {
    if (turn !== newest) return;
    say(error.message, true);
    byId("results").hidden = true;
  }
  byId("results").ariaBusy = "false";
}

function restore() {
  const query = fromFragment(location.hash);
  editor.show(query.sentence);
  also = query.also;
  for (const name of [...FILTERS, "k"]) form.elements[name].value = query.settings[name];
  form.elements.hide_names.checked = query.settings.hide_names;
}

async function connect() {
  try {
    info = await call("info");
  } catch (error) {
    say(error.message, true);
    return;
  }
  const recall = info.kind === "Flat" ? "exact search" : `recall@10 ${info.recall.toFixed(2)}`;
  byId("about").textContent = `${info.name} · ${info.rows.toLocaleString("en")} sentences · ${recall}`;
  for (const list of ["labels", "types"]) {
    byId(list).replaceChildren(...info[list].map((value) => element("option", { value })));
  }
  const starter = (sentence) => element("button", { onclick: () => actions.start(sentence) }, ...highlighted(sentence));
  byId("examples").replaceChildren(...info.examples.map((each) => element("li", {}, starter(each))));
  byId("phrases").replaceChildren(...PHRASES.map((text) => starter({ text })));
  search();
}

form.onsubmit = (event) => {
  event.preventDefault();
  submit();
};
form.elements.hide_names.onchange = () => form.requestSubmit();
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.token = byId("token").value.trim();
  connect();
};
byId("copy").onclick = async () => {
  const link = new URL(toFragment(currentQuery()), location).href;
  try {
    await navigator.clipboard.writeText(link);
    say("Link copied.");
  } catch {
    prompt("The link to this query:", link); // browsers keep the clipboard from plain HTTP
  }
};
addEventListener("popstate", () => {
  restore();
  search();
});
restore();
connect();
