// The list of hits, in which each can be accepted or rejected.

import { button, byId, element, highlighted, once } from "./dom.js";
import { identity } from "./link.js";

const VERDICTS = { y: true, n: false, u: undefined };
const STEPS = { arrowdown: 1, j: 1, arrowup: -1, k: -1 };

export const labelsOf = (hit) => [hit.relation ?? []].flat();

export class HitList {
  #list = byId("hits");
  #hits = new WeakMap();
  #actions;
  #lastJudged;

  constructor(actions) {
    this.#actions = actions;
    this.#list.onkeydown = (event) => this.#pressed(event);
  }

  get #rows() {
    return [...this.#list.children];
  }

  get #focused() {
    return this.#rows.findIndex((row) => row.contains(document.activeElement));
  }

  rowOf(hit) {
    return this.#rows.find((row) => this.#hits.get(row).text === hit.text && identity(this.#hits.get(row)) === identity(hit));
  }

  // What gets the focus if the list is drawn again now: the row in the same place, or else the first.
  get successor() {
    const place = this.#focused;
    return () => this.#rows[place] ?? this.#rows[0];
  }

  show(hits, colourOf) {
    this.#list.replaceChildren(...hits.map((hit) => this.#row(hit, colourOf)));
  }

  // Only below the row after the last one judged, so that nothing changes under the reader's eye.
  showBelow(hits, colourOf, bySentence) {
    const kept = this.#rows.slice(0, Math.max(this.#rows.indexOf(this.#lastJudged) + 1, this.#focused) + 1);
    const key = bySentence ? ({ text }) => text : identity;
    const shown = new Set(kept.map((row) => key(this.#hits.get(row))));
    for (const row of this.#rows.slice(kept.length)) row.remove();
    for (const label of this.#list.querySelectorAll(".label")) label.className = `label ${colourOf(label.textContent)}`;
    this.#list.append(...hits.filter((hit) => !shown.has(key(hit))).map((hit) => this.#row(hit, colourOf)));
  }

  showVerdicts(verdicts) {
    for (const row of this.#rows) {
      const verdict = verdicts.get(identity(this.#hits.get(row)));
      for (const [name, meant] of [["accept", true], ["reject", false]]) {
        row.querySelector(`.${name}`).ariaPressed = verdict === meant;
        row.classList.toggle(`${name}ed`, verdict === meant);
      }
    }
  }

  #row(hit, colourOf) {
    const labels = labelsOf(hit).map((label) => element("span", { className: `label ${colourOf(label)}` }, label));
    const verdict = (text, className, accepted) => {
      const toggle = once(() => this.#judge(row, pressable.ariaPressed === "true" ? undefined : accepted));
      const pressable = button(text, toggle, { className, ariaKeyShortcuts: accepted ? "Y" : "N" });
      return pressable;
    };
    const row = element(
      "li",
      { tabIndex: -1 },
      element("span", { className: "score", title: "Cosine to the query" }, hit.score.toFixed(3)),
      element("p", { dir: "auto" }, ...highlighted(hit)),
      element(
        "div",
        { className: "row" },
        verdict("✓ Accept", "accept", true),
        verdict("✕ Reject", "reject", false),
        ...labels,
        element("span", { className: "source" }, hit.id ?? ""),
        button("More like this", once(() => this.#actions.start([hit])), { className: "quiet" }),
        button("Add to query", once(() => this.#actions.add(hit)), { className: "quiet" }),
      ),
    );
    this.#hits.set(row, hit);
    return row;
  }

  #judge(row, accepted) {
    this.#lastJudged = row;
    this.#actions.judge(this.#hits.get(row), accepted);
  }

  #step(by) {
    this.#rows[this.#focused + by]?.focus();
  }

  #pressed(event) {
    const key = event.key.toLowerCase();
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (key in STEPS) this.#step(STEPS[key]);
    else if (key in VERDICTS && !event.repeat) {
      this.#judge(this.#rows[this.#focused], VERDICTS[key]);
      if (key !== "u") this.#step(1);
    } else return;
    event.preventDefault();
  }
}
