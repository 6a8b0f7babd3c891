"""Dependency trees in one label scheme: Universal Dependencies v1, with function words folded in.

spaCy's English pipelines hang a noun under its preposition and a predicate under "be". Universal
Dependencies does the opposite, and its two versions name some edges differently. The rules here go by
the labels alone, so each leaves the other schemes' trees as they are.
"""

import re
import unicodedata
from collections.abc import Sequence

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
FOLDED_WORD = {"nmod": "case", "acl": "mark", "advcl": "mark"}
NOT_IN_A_TOKEN = re.compile(r"[\s#<>\x00-\x1f\x7f-\x9f]")


def as_token(word: str) -> str:
    """Lower-cased, and free of what separates a path's tokens or a line's cells."""
    if word.isalnum():
        return word.lower()
    return NOT_IN_A_TOKEN.sub("_", unicodedata.normalize("NFC", word).lower()) or "_"


def is_forest(parents: Sequence[int]) -> bool:
    """Whether every word leads to a root."""
    if not all(ROOT <= parent < len(parents) for parent in parents):
        return False
    reached_from = [ROOT] * len(parents)
    for first in range(len(parents)):
        word = first
        while word != ROOT and reached_from[word] == ROOT:
            reached_from[word] = first
            word = parents[word]
        if word != ROOT and reached_from[word] == first:
            return False
    return True


class Tree:
    """`parents` must be a forest, and count words from 0. The lists are changed in place."""

    def __init__(self, forms: Sequence[str], parents: list[int], labels: list[str]) -> None:
        self.forms, self.parents, self._labels = forms, parents, labels
        # The extra list, which ROOT indexes, holds the roots.
        self._children: list[list[int]] = [[] for _ in range(len(parents) + 1)]
        for word, parent in enumerate(parents):
            self._children[parent].append(word)
        for word in [word for word, label in enumerate(labels) if label in ("pobj", "pcomp")]:
            self._lift_object(word)
        for word, form in enumerate(forms):
            if self._children[word] and form.lower() in FORMS_OF_BE:
                self._lift_predicate(word)
        for word, label in enumerate(labels):
            while label == "conj" and parents[word] != ROOT and labels[parents[word]] == "conj":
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
        base = given.partition(":")[0]
        label = UNIVERSAL_NAME.get(given) or UNIVERSAL_NAME.get(base) or as_token(base)
        folded: list[int] = []
        if label == "conj":
            folded = self._conjunction(word)
        elif label in FOLDED_WORD:
            folded = self._with_label(word, FOLDED_WORD[label])
            folded += [part for first in folded for part in self._with_label(first, "fixed", "mwe")]
            if label != "nmod":  # spaCy calls the infinitive's "to" an auxiliary
                folded += [aux for aux in self._with_label(word, "aux") if self.forms[aux].lower() == "to"]
        if given == "nmod" and not folded and word < self.parents[word]:
            return "compound"  # spaCy's name for some nouns before a noun
        words = "_".join(as_token(self.forms[part]) for part in sorted(folded))
        return f"{label}:{words}" if words else label

    def _with_label(self, parent: int, *labels: str) -> list[int]:
        return sorted(child for child in self._children[parent] if self._labels[child] in labels)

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
        governor = self.parents[word]
        self._attach(word, self.parents[governor])
        for moved in [*self._children[governor], governor]:
            self._attach(moved, word)
        self._labels[word], self._labels[governor] = self._labels[governor], label

    def _lift_object(self, word: int) -> None:
        labels, parents = self._labels, self.parents
        if parents[word] == ROOT or labels[word] not in ("pobj", "pcomp"):
            return
        is_clause = labels[word] == "pcomp" and bool(self._children[word])
        is_clause = is_clause and not self._with_label(word, "pobj", "case")
        if labels[parents[word]] in ("pobj", "case", "mark") or self._with_label(parents[word], "case"):
            return  # a second object, whose preposition the first has replaced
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
            self._swap(predicates[0], "cop")
