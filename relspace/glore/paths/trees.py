"""Dependency trees in one label scheme: Universal Dependencies v1, with function words folded in.

spaCy's English pipelines hang a noun under its preposition and a predicate under "be". Universal
Dependencies does the opposite, and its two versions name some edges differently. The rules here go by
the labels alone, so each leaves the other schemes' trees as they are.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

ROOT = -1
UNIVERSAL_LABELS = frozenset(
    """acl advcl advmod amod appos aux auxpass case cc ccomp compound conj cop csubj csubjpass dep det
    discourse dislocated dobj expl foreign goeswith iobj list mark mwe neg nmod nsubj nsubjpass nummod
    parataxis punct remnant reparandum root vocative xcomp""".split()  # noqa: SIM905
)
SYNONYMS = {
    "acl": "infmod partmod vmod",
    "acl:relcl": "acl:relcl rcmod relcl",
    "advmod": "quantmod",
    "auxpass": "aux:pass",
    "case": "possessive",
    "cc:preconj": "cc:preconj preconj",
    "compound": "flat name nn number",
    "compound:prt": "compound:prt prt",
    "csubjpass": "csubj:pass",
    "dep": "meta",
    "det": "predet",
    "discourse": "intj",
    "dobj": "obj",
    "iobj": "dative",
    "mwe": "fixed",
    "nmod": "agent npadvmod obl pcomp pobj prep tmod",
    "nmod:poss": "nmod:poss poss",
    "nsubjpass": "nsubj:pass",
    "nummod": "num",
    "remnant": "orphan",
    "xcomp": "acomp attr oprd",
}
UNIVERSAL_NAME = {other: label for label, others in SYNONYMS.items() for other in others.split()}
FORMS_OF_BE = frozenset(["am", "are", "be", "been", "being", "is", "was", "were", "'m", "'re", "'s"])
OBJECT_LABELS = frozenset(["pobj", "pcomp"])
PREDICATE_LABELS = frozenset(["attr", "acomp", "prep"])
CONVERTED_LABELS = OBJECT_LABELS | PREDICATE_LABELS | {"conj"}
FOLDED_WORD = {"nmod": "case", "acl": "mark", "advcl": "mark"}
NOT_IN_A_TOKEN = re.compile(r"[\s#<>\x00-\x1f\x7f-\x9f]")


def as_token(word: str) -> str:
    """Lower-cased, and free of what separates a path's tokens or a line's cells."""
    if word.isalnum():
        return word.lower()
    return NOT_IN_A_TOKEN.sub("_", unicodedata.normalize("NFC", word).lower()) or "_"


@lru_cache(maxsize=4096)
def _universal(label: str) -> str:
    base = label.partition(":")[0]
    return UNIVERSAL_NAME.get(label) or UNIVERSAL_NAME.get(base) or as_token(base)


class NotATree(ValueError):
    pass


class Tree:
    """`parents` count words from 0, and there may be several roots. The lists are changed in place."""

    def __init__(self, form: Callable[[int], str], parents: list[int], labels: list[str]) -> None:
        self.form, self.parents, self._labels = form, parents, labels
        if len(labels) != len(parents) or min(parents) < ROOT or max(parents) >= len(parents):
            raise NotATree
        # The extra list, which ROOT indexes, holds the roots.
        children: list[list[int]] = [[] for _ in range(len(parents) + 1)]
        self._children = children
        for word, parent in enumerate(parents):
            children[parent].append(word)
        reached = children[ROOT].copy()
        for word in reached:
            reached += children[word]
        if len(reached) < len(parents):  # the others lie on a cycle, or under one
            raise NotATree
        self._convert([word for word, label in enumerate(labels) if label in CONVERTED_LABELS])

    def _convert(self, words: list[int]) -> None:
        labels, parents = self._labels, self.parents
        for word in words:
            if labels[word] in OBJECT_LABELS and parents[word] != ROOT:
                self._lift_object(word)
        for verb in sorted({parents[word] for word in words if labels[word] in PREDICATE_LABELS} - {ROOT}):
            if self.form(verb).lower() in FORMS_OF_BE:
                self._lift_predicate(verb)
        for word in words:
            while labels[word] == "conj" and parents[word] != ROOT and labels[parents[word]] == "conj":
                self._attach(word, parents[parents[word]])

    def ancestry(self, word: int) -> list[int]:
        """The word, its governor and so on to its root."""
        line = [word]
        while (word := self.parents[word]) != ROOT:
            line.append(word)
        return line

    def label(self, word: int) -> str:
        """Of the edge above the word, with its preposition or conjunction: `nmod:in`, `conj:and`."""
        given = self._labels[word]
        label = _universal(given)
        if label == "conj":
            folded = self._conjunction(word)
        elif label in FOLDED_WORD:
            folded = self._with_label(word, FOLDED_WORD[label])
            for first in folded:
                if self._children[first]:
                    folded += self._with_label(first, "fixed", "mwe")
            if label != "nmod":  # spaCy calls the infinitive's "to" an auxiliary
                folded += [aux for aux in self._with_label(word, "aux") if self.form(aux).lower() == "to"]
        else:
            return label
        if folded:
            return f"{label}:{'_'.join([as_token(self.form(part)) for part in sorted(folded)])}"
        # spaCy calls some nouns before a noun `nmod`.
        return "compound" if given == "nmod" and word < self.parents[word] else label

    def _with_label(self, parent: int, *labels: str) -> list[int]:
        found = []
        for child in self._children[parent]:  # a plain loop, which is quickest on so few
            if self._labels[child] in labels:
                found.append(child)
        return found

    def _conjunction(self, word: int) -> list[int]:
        """The last one before the word or, as for B in "A, B and C", the first after it."""
        first = self.parents[word]
        members = [first, *self._with_label(first, "conj")]
        found = sorted(cc for member in members for cc in self._with_label(member, "cc") if cc > first)
        return [cc for cc in found if cc < word][-1:] or found[:1]

    def _attach(self, word: int, parent: int) -> None:
        self._children[self.parents[word]].remove(word)
        self._children[parent].append(word)
        self.parents[word] = parent

    def _swap(self, word: int, label: str) -> None:
        """Put the word in its governor's place, and the governor under it with `label`."""
        parents, children = self.parents, self._children
        governor = parents[word]
        moved, siblings = children[governor], children[parents[governor]]
        siblings[siblings.index(governor)], moved[moved.index(word)] = word, governor
        parents[word] = parents[governor]
        for child in moved:
            parents[child] = word
        children[word] += moved
        children[governor] = []
        self._labels[word], self._labels[governor] = self._labels[governor], label

    def _lift_object(self, word: int) -> None:
        labels, parents = self._labels, self.parents
        if labels[parents[word]] in ("pobj", "case", "mark") or self._with_label(parents[word], "case"):
            return  # a second object, whose preposition the first has replaced
        is_clause = labels[word] == "pcomp" and bool(self._children[word])
        is_clause = is_clause and not self._with_label(word, "pobj", "case")
        self._swap(word, "mark" if is_clause else "case")
        if labels[word] == "dative":
            labels[word] = "prep"
        # Two prepositions in a row: "out of", "according to".
        while labels[word] == "prep" and parents[word] != ROOT and labels[parents[word]] == "prep":
            if self._with_label(parents[word], "pobj", "pcomp", "case", "mark"):
                break
            self._swap(word, "case")
        if is_clause and labels[word] == "prep":
            after_noun = self._with_label(parents[word], "det", "amod", "poss", "compound")
            labels[word] = "acl" if after_noun else "advcl"

    def _lift_predicate(self, verb: int) -> None:
        if self._with_label(verb, "expl"):  # "there is" keeps its verb
            for subject in self._with_label(verb, "attr"):
                self._labels[subject] = "nsubj"
            return
        places = [word for word in self._with_label(verb, "prep") if word > verb]
        if predicates := self._with_label(verb, "attr", "acomp") or places:
            self._swap(min(predicates), "cop")
