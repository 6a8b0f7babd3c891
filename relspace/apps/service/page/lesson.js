// The judgements of one query's hits. They live in the browser's storage, which all its tabs share.

import { button, byId, element, highlighted, once } from "./dom.js";
import { bare, identity } from "./link.js";

const NO_RELATION = "no_relation";

export class Lesson {
  #key;
  #words;

  constructor(indexName, sentence) {
    this.#words = sentence.h ? "" : sentence.text.trim().replace(/\s+/g, " ");
    this.#key = `relspace-lesson-1:${JSON.stringify(indexName)}:${this.#words || identity(sentence)}`;
  }

  get #stored() {
    return JSON.parse(localStorage.getItem(this.#key)) ?? { judged: [] };
  }

  #store(changes) {
    const stored = { ...this.#stored, ...changes };
    try {
      if (stored.judged.length) localStorage.setItem(this.#key, JSON.stringify(stored));
      else localStorage.removeItem(this.#key);
    } catch {
      throw Error("The browser has no room for this judgement. Download and clear those of other queries.");
    }
  }

  // By `identity`: true for an accepted hit, false for a rejected one.
  get verdicts() {
    return new Map(this.#stored.judged.map(({ row, accepted }) => [identity(row), accepted]));
  }

  // As /search takes them.
  get request() {
    const { judged } = this.#stored;
    const rows = (verdict) => judged.filter(({ accepted }) => accepted === verdict).map(({ row }) => bare(row));
    return { accepted: rows(true), rejected: rows(false) };
  }

  // An undefined verdict takes the judgement back.
  judge({ text, h, t, id }, accepted) {
    const others = this.#stored.judged.filter(({ row }) => identity(row) !== identity({ text, h, t }));
    this.#store({ judged: accepted === undefined ? others : [...others, { row: { text, h, t, id }, accepted }] });
  }

  clear() {
    this.#store({ judged: [] });
  }

  #download() {
    const name = byId("relation").value.trim();
    const lines = this.#stored.judged.map(({ row, accepted }) => ({ ...row, relation: accepted ? name : NO_RELATION }));
    const file = new Blob(lines.map((line) => `${JSON.stringify(line)}\n`), { type: "application/jsonl" });
    const link = element("a", { href: URL.createObjectURL(file), download: `${name}.jsonl` });
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  }

  show(onUndo) {
    const { judged, name = this.#words } = this.#stored;
    const accepted = judged.filter((each) => each.accepted).length;
    const rows = judged.toReversed().map(({ row, accepted }) => {
      const sign = element("b", { title: accepted ? "Accepted" : "Rejected" }, accepted ? "✓" : "✕");
      const undo = button("Undo", once(() => onUndo(row)), { className: "quiet", name: "undo" });
      return element("li", { className: accepted ? "accepted" : "rejected" }, sign, element("span", { dir: "auto" }, ...highlighted(row)), undo);
    });
    byId("judged").replaceChildren(...rows);
    byId("tally").textContent = `${accepted} accepted, ${judged.length - accepted} rejected`;
    byId("taught").disabled = !judged.length;
    byId("relation").value = name;
    byId("relation").oninput = () => this.#store({ name: byId("relation").value });
    byId("lesson").onsubmit = (event) => {
      event.preventDefault();
      this.#download();
    };
  }
}
