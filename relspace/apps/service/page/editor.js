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

// Scripts that put no spaces around names may have a mark anywhere.
const IN_WORD = /^(?:(?![\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}])[\p{L}\p{N}\p{M}]){2}$/u;
const cutsWord = (points, place) => IN_WORD.test(points.slice(place - 1, place + 1).join(""));

// A mark moves with the text around it. It is dropped if its own text is changed, or is `replaced` even by
// the same letters, or grows into a longer word.
function afterEdit(sentence, text, caret, replaced) {
  const [before, after] = [[...sentence.text], [...text]];
  const shortest = Math.min(before.length, after.length);
  const [from, to] = replaced ?? [Infinity, 0];
  let [kept, keptAtEnd] = [0, 0];
  const mostAtEnd = Math.min(shortest, after.length - caret, before.length - to);
  while (keptAtEnd < mostAtEnd && before.at(-1 - keptAtEnd) === after.at(-1 - keptAtEnd)) keptAtEnd++;
  while (kept < Math.min(shortest - keptAtEnd, from) && before[kept] === after[kept]) kept++;
  const moved = (entity) => {
    if (!entity || (entity.pos[1] > kept && entity.pos[0] < before.length - keptAtEnd)) return undefined;
    const pos = entity.pos.map((place) => place + (entity.pos[1] <= kept ? 0 : after.length - before.length));
    const grew = entity.pos[1] === kept && cutsWord(after, pos[1]) && !cutsWord(before, entity.pos[1]);
    return grew ? undefined : { ...entity, pos };
  };
  return { text, h: moved(sentence.h), t: moved(sentence.t) };
}

export class Editor {
  sentence = { text: "" };
  #box = byId("text");
  #onMarked;
  #onUnmarked;
  #replaced;

  // When the user has changed the marks, `onMarked` runs if both are there, and else `onUnmarked`.
  constructor(onMarked, onUnmarked) {
    [this.#onMarked, this.#onUnmarked] = [onMarked, onUnmarked];
    this.#box.addEventListener("beforeinput", () => {
      const { value, selectionStart: from, selectionEnd: to } = this.#box;
      this.#replaced = from < to ? [from, to].map((unit) => pointsBefore(value, unit)) : undefined;
    });
    this.#box.addEventListener("input", (event) => this.#edited(event.isComposing));
    this.#box.addEventListener("keydown", (event) => this.#pressed(event));
    for (const role of "ht") {
      byId(`mark-${role}`).onmousedown = (event) => event.preventDefault(); // keeps the selection
      byId(`mark-${role}`).onclick = () => this.#mark(role);
    }
    byId("swap").onclick = () => this.#remark({ h: this.sentence.t, t: this.sentence.h });
    byId("unmark").onclick = () => {
      this.#box.focus(); // the button is about to be disabled
      this.#remark({ h: undefined, t: undefined });
    };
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

  #edited(isComposing) {
    const { value, selectionEnd } = this.#box;
    const tagged = isComposing ? null : fromTags(value); // taking the tags out would end the composition
    this.show(tagged ?? afterEdit(this.sentence, value, pointsBefore(value, selectionEnd), this.#replaced));
  }

  #pressed(event) {
    if (event.isComposing || event.keyCode === 229) return; // Safari ends a composition before its Enter
    const role = event.altKey && !event.ctrlKey && { Digit1: "h", Digit2: "t" }[event.code];
    if (role) this.#mark(role);
    else if (event.key === "Enter" && !event.shiftKey) this.#box.form.requestSubmit();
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
    else this.#onUnmarked();
  }
}
