// The query box. A textarea counts UTF-16 units; everything outside this file counts code points.

import { byId, highlighted } from "./dom.js";

const TAG = /(<\/?e[12]>)/i;
const HINTS = {
  none: "Type a sentence and select its two entities, or describe a relation in plain words.",
  h: "Now select the tail entity and mark it.",
  t: "Now select the head entity and mark it.",
  ht: "Finding sentences whose two entities are related like these.",
};

const pointsBefore = (text, unit) => [...text.slice(0, unit)].length;

// Text typed or pasted with <e1> and <e2> tags.
function fromTags(tagged) {
  const places = {};
  let text = "";
  tagged.split(TAG).forEach((piece, i) => {
    if (i % 2) places[piece.toLowerCase()] = [...text].length;
    else text += piece;
  });
  const [h, t] = ["e1", "e2"].map((tag) => ({ pos: [places[`<${tag}>`], places[`</${tag}>`]] }));
  return h.pos[0] < h.pos[1] && t.pos[0] < t.pos[1] ? { text, h, t } : null;
}

// A mark moves with the text around it, and is dropped when its own text changes.
function afterEdit(sentence, text, caret) {
  const [before, after] = [[...sentence.text], [...text]];
  const shortest = Math.min(before.length, after.length);
  let [kept, keptAtEnd] = [0, 0];
  const mostAtEnd = Math.min(shortest, after.length - caret);
  while (keptAtEnd < mostAtEnd && before.at(-1 - keptAtEnd) === after.at(-1 - keptAtEnd)) keptAtEnd++;
  while (kept < shortest - keptAtEnd && before[kept] === after[kept]) kept++;
  const moved = (entity) => {
    if (!entity || entity.pos[1] <= kept) return entity;
    if (entity.pos[0] < before.length - keptAtEnd) return undefined;
    return { ...entity, pos: entity.pos.map((place) => place + after.length - before.length) };
  };
  return { text, h: moved(sentence.h), t: moved(sentence.t) };
}

export class Editor {
  sentence = { text: "" };
  #box = byId("text");
  #onMarked;

  // `onMarked` runs when the user has changed the marks and both are there.
  constructor(onMarked) {
    this.#onMarked = onMarked;
    this.#box.addEventListener("input", () => this.#edited());
    this.#box.addEventListener("keydown", (event) => this.#pressed(event));
    for (const role of "ht") {
      byId(`mark-${role}`).onmousedown = (event) => event.preventDefault(); // keeps the selection
      byId(`mark-${role}`).onclick = () => this.#mark(role);
    }
    byId("swap").onclick = () => this.#remark({ h: this.sentence.t, t: this.sentence.h });
    byId("unmark").onclick = () => this.#remark({ h: undefined, t: undefined });
  }

  show(sentence) {
    // A textarea would drop each carriage return, and the spans after it would be wrong.
    const { text, h, t } = (this.sentence = { ...sentence, text: sentence.text.replaceAll("\r", " ") });
    if (this.#box.value !== text) this.#box.value = text;
    byId("backdrop").replaceChildren(...highlighted(this.sentence), "\u200b");
    for (const [role, entity] of Object.entries({ h, t })) {
      byId(`mark-${role}`).querySelector("b").textContent = entity ? [...text].slice(...entity.pos).join("") : "";
    }
    byId("swap").disabled = byId("unmark").disabled = !h && !t;
    byId("hint").textContent = HINTS[(h ? "h" : "") + (t ? "t" : "") || "none"];
  }

  #edited() {
    const { value, selectionEnd } = this.#box;
    this.show(fromTags(value) ?? afterEdit(this.sentence, value, pointsBefore(value, selectionEnd)));
  }

  #pressed(event) {
    const role = event.altKey && !event.ctrlKey && { Digit1: "h", Digit2: "t" }[event.code];
    if (role) this.#mark(role);
    else if (event.key === "Enter" && !event.shiftKey && !event.isComposing) this.#box.form.requestSubmit();
    else return;
    event.preventDefault();
  }

  #mark(role) {
    const { value, selectionStart, selectionEnd } = this.#box;
    const selected = value.slice(selectionStart, selectionEnd);
    this.#box.focus();
    if (!selected.trim()) {
      byId("hint").textContent = "First select the entity's words in the sentence.";
      return;
    }
    const start = selectionEnd - selected.trimStart().length;
    const pos = [start, start + selected.trim().length].map((unit) => pointsBefore(value, unit));
    this.#box.setSelectionRange(selectionEnd, selectionEnd);
    this.#remark({ [role]: { pos } });
  }

  #remark(marks) {
    this.show({ ...this.sentence, ...marks });
    if (this.sentence.h && this.sentence.t) this.#onMarked();
  }
}
