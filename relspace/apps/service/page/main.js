import { Unauthorized, call } from "./api.js";
import { button, byId, counted, element, highlighted, keepingFocus, once } from "./dom.js";
import { Editor } from "./editor.js";
import { HitList } from "./hits.js";
import { Lesson } from "./lesson.js";
import { bare, fromFragment, identity, toFragment } from "./link.js";
import { colours, showMap, showPrediction, showVotes } from "./panels.js";
import { offerChoices, readSettings, showSettings } from "./settings.js";
import { showStart } from "./start.js";

const POLL_MS = 2_000;
const PATIENCE_MS = 400;
const OLD = "The hits below are for the earlier query.";

const form = byId("query");
let info; // of the index, once the service has let us in
let also = [];
let shown; // the query that the hits belong to, with its lesson and the line that describes them
let order; // "best" or "useful", once the user has chosen one or has judged a hit
let newest = 0;
let pending = false;

const actions = {
  start([first, ...others]) {
    editor.show(typeof first === "string" ? { text: first } : bare(first));
    also = others.map(bare);
    submit({ scroll: 0, focusHits: true });
  },
  add(sentence) {
    const isNew = ![editor.sentence, ...also].some((each) => identity(each) === identity(sentence));
    if (isNew) also = [...also, bare(sentence)];
    submit({ note: isNew ? "Added to the query. " : "That is already in the query. " });
  },
  filter(label) {
    showSettings({ ...readSettings(), label: form.elements.label.value === label ? null : label });
    submit();
  },
  judge(hit, accepted, below = true) {
    try {
      shown.lesson.judge(hit, accepted);
    } catch (error) {
      return say(error.message, "error");
    }
    order ??= "useful";
    keepingFocus(showLesson, hits.successor);
    search(shown.query, { below });
  },
};
const editor = new Editor(() => submit(), noteEdits);
const hits = new HitList(actions);

const currentQuery = () => ({ sentence: editor.sentence, also, settings: readSettings() });
const isMarked = ({ h, t }) => Boolean(h && t);

function say(text, kind = "") {
  Object.assign(byId("status"), { textContent: text, className: kind });
}

// Hits that are not those of the query in the box look old, and the status says so.
function noteEdits() {
  if (!shown || pending) return;
  const isOld = toFragment(currentQuery()) !== toFragment(shown.query);
  byId("results").classList.toggle("old", isOld);
  say(isOld ? `The query has changed. ${OLD} Press Enter to search.` : shown.summary, isOld ? "notice" : "");
}

function showFurtherExamples() {
  const rows = also.map((sentence) => {
    const remove = once(() => {
      also = also.filter((each) => each !== sentence);
      submit();
    });
    const text = element("span", { dir: "auto" }, ...highlighted(sentence));
    return element("li", {}, text, button("Remove", remove, { className: "quiet", name: "remove" }));
  });
  keepingFocus(() => byId("also").replaceChildren(...rows), () => byId("search"));
}

function showLesson() {
  shown.lesson.show((row) => actions.judge(row, undefined, false));
  hits.showVerdicts(shown.lesson.verdicts);
  for (const each of ["best", "useful"]) byId(each).ariaPressed = each === (order ?? "best");
}

function submit(options) {
  const query = currentQuery();
  form.elements.k.value = query.settings.k;
  if (toFragment(query) !== location.hash) {
    rememberScroll();
    history.pushState(null, "", toFragment(query));
  }
  begin(options);
}

function begin(options) {
  order = undefined;
  showFurtherExamples();
  search(currentQuery(), options);
}

// The classifier's answer, or why there is none.
async function classify({ sentence, settings }) {
  if (!info.classifies || !isMarked(sentence)) return null;
  const h = { ...sentence.h, type: sentence.h.type ?? settings.head_type };
  const t = { ...sentence.t, type: sentence.t.type ?? settings.tail_type };
  if (info.needs_types && !(h.type && t.type)) return Error("It needs both entities' types. Give them in the Head and Tail filters.");
  const body = { sentences: [info.needs_types ? { ...sentence, h, t } : sentence], explain: info.explains };
  return call("classify", body).then(({ predictions }) => predictions[0], (error) => error);
}

function summarize(found, examples, judgements, isUseful, sentence) {
  if (!found) return isUseful ? "No sentence is left to judge." : "No sentence passes these filters.";
  const taught = judgements ? `, taught by ${counted(judgements, "judgement")}` : "";
  const kind = examples > 1 ? `the mean of ${examples} examples` : isMarked(sentence) ? "the sentence" : "these words";
  return isUseful ? `Next are the most useful to judge for ${kind}${taught}` : `The ${found} nearest to ${kind}${taught}`;
}

// With `below`, only the hits under the last one judged are replaced.
async function search(query, { below = false, scroll, focusHits = false, note = "" } = {}) {
  const turn = ++newest;
  const { sentence, settings } = query;
  const examples = [isMarked(sentence) ? sentence : sentence.text.trim(), ...query.also].filter(Boolean);
  if (!examples.length) return showStartScreen(scroll);
  const lesson = new Lesson(info.name, sentence.text.trim() ? sentence : query.also[0]);
  const showWait = below ? () => say("Learning…", "notice") : () => showOld(`${note}Searching…`, "notice");
  const waiting = setTimeout(() => turn === newest && showWait(), PATIENCE_MS);
  pending = true;
  try {
    if (!isMarked(sentence) && (sentence.h || sentence.t)) throw Error("Mark both entities, or clear the marks.");
    const request = { query: examples, ...settings, ...lesson.request, to_judge: order === "useful", map: true };
    const [answer, prediction] = await Promise.all([call("search", request), below ? null : classify(query)]);
    if (turn !== newest) return;
    const judgements = lesson.verdicts.size;
    const isUseful = judgements > 0 && order === "useful"; // doubtful hits, whose votes would mislead
    shown = { query, lesson, summary: summarize(answer.hits.length, examples.length, judgements, isUseful, sentence) };
    keepingFocus(() => {
      const colourOf = colours(answer.votes);
      if (below) hits.showBelow(answer.hits, colourOf, (settings.per ?? info.per) === "sentence");
      else hits.show(answer.hits, colourOf);
      if (!below) showPrediction(prediction, sentence);
      showVotes(isUseful ? [] : answer.votes, colourOf, actions.filter);
      showMap(answer, colourOf, (hit) => hits.rowOf(hit));
      showLesson();
      byId("start").hidden = true;
      byId("results").hidden = !answer.hits.length && !judgements && !prediction;
    }, hits.successor);
    if (focusHits || document.activeElement === document.body) (byId("hits").firstChild ?? byId("search")).focus({ preventScroll: true });
    if (scroll !== undefined) scrollTo({ top: scroll });
    pending = false;
    noteEdits();
    if (note) say(note + shown.summary, "notice");
  } catch (error) {
    if (turn !== newest) return;
    pending = false;
    if (error instanceof Unauthorized) askForToken();
    else showOld(error.message, "error");
  } finally {
    clearTimeout(waiting);
  }
}

function showOld(text, kind) {
  byId("results").classList.add("old");
  say(byId("results").hidden ? text : `${text} ${OLD}`, kind);
}

function showStartScreen(scroll) {
  [shown, pending] = [undefined, false];
  keepingFocus(() => (byId("results").hidden = true), () => byId("text"));
  byId("start").hidden = false;
  say("");
  showStart(info, actions.start).then(() => scroll && !shown && scrollTo({ top: scroll }));
}

function rememberScroll() {
  if (!pending) history.replaceState({ scroll: scrollY }, "");
}

function restore() {
  const query = fromFragment(location.hash);
  editor.show(query.sentence);
  also = query.also;
  showSettings(query.settings);
  begin({ scroll: history.state?.scroll ?? 0 });
}

function askForToken(problem = "") {
  sessionStorage.removeItem("token");
  info = undefined;
  [byId("sign-in").hidden, byId("workspace").hidden] = [false, true];
  byId("refusal").textContent = problem;
  byId("token").select();
  byId("token").focus();
}

function showIndex(newer) {
  info = newer;
  const recall = info.kind === "Flat" ? "exact search" : `recall@10 ${info.recall.toFixed(2)}`;
  byId("about").textContent = `${info.name} · ${counted(info.rows, info.per === "sentence" ? "entity pair" : "sentence")} · ${recall}`;
  offerChoices(info);
}

async function connect(token = sessionStorage.token) {
  try {
    showIndex(await call("info", null, { token }));
  } catch (error) {
    if (error instanceof Unauthorized) return askForToken(token ? "That token was not accepted." : "");
    byId("refusal").textContent = error.message;
    if (byId("sign-in").hidden) setTimeout(connect, POLL_MS);
    return;
  }
  if (token) sessionStorage.token = token;
  byId("token").value = byId("refusal").textContent = "";
  [byId("sign-in").hidden, byId("workspace").hidden] = [true, false];
  byId("text").focus({ preventScroll: true });
  restore();
}

// A failure shows at the next search, so it needs no message here.
async function followIndex() {
  const newer = info && !document.hidden && (await call("info").catch(() => null));
  if (newer && info && newer.version !== info.version && !pending) {
    showIndex(newer);
    if (shown) search(shown.query, { note: "The index has changed. " });
    else if (!byId("start").hidden) showStart(info, actions.start);
  }
  setTimeout(followIndex, POLL_MS);
}

form.onsubmit = (event) => {
  event.preventDefault();
  submit();
};
form.oninput = noteEdits;
form.elements.hide_names.onchange = form.elements.per.onchange = () => submit();
byId("text").addEventListener("keydown", (event) => {
  const atEnd = event.target.selectionStart === event.target.value.length;
  if (event.key !== "ArrowDown" || event.shiftKey || event.isComposing || !atEnd || !shown) return;
  event.preventDefault();
  byId("hits").firstChild?.focus();
});
for (const each of ["best", "useful"]) {
  byId(each).onclick = () => {
    order = each;
    search(shown.query, { scroll: Math.min(scrollY, form.offsetTop + form.offsetHeight) });
  };
}
byId("forget").onclick = () => {
  if (!confirm("Forget this query's judgements?")) return;
  shown.lesson.clear();
  order = undefined;
  search(shown.query);
};
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  connect(byId("token").value.trim());
};
byId("copy").onclick = async () => {
  const link = new URL(toFragment(currentQuery()), location).href;
  try {
    await navigator.clipboard.writeText(link);
    say("Link copied.", "notice");
  } catch {
    prompt("The link to this query:", link); // browsers keep the clipboard from plain HTTP
  }
};
history.scrollRestoration = "manual"; // the hits arrive after the browser would have scrolled
addEventListener("scrollend", rememberScroll);
addEventListener("popstate", () => info && restore());
connect().then(followIndex);
