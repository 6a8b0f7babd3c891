"""Parsed instances, typed as `word/parent/label`, with ^ before the head's words and $ before the tail's."""

from itertools import accumulate

from relspace.data.instance import Entity, Instance, Word


def parsed(typed, labels=(), ids=(None, None)):
    cells = [cell.split("/") for cell in typed.split()]
    forms = [form.lstrip("^$") for form, _, _ in cells]
    starts = [0, *accumulate(len(form) + 1 for form in forms)]
    words = tuple(
        Word(start, start + len(form), parent=int(parent), dependency=label)
        for start, form, (_, parent, label) in zip(starts, forms, cells, strict=False)
    )
    marked = [[word for word, cell in zip(words, cells, strict=True) if mark in cell[0]] for mark in "^$"]
    head, tail = (Entity(span[0].start, span[-1].end, id) for span, id in zip(marked, ids, strict=True))
    return Instance(" ".join(forms), head, tail, labels, words=words)


def clause(head, verb, tail, *labels, ids=(None, None)):
    return parsed(f"^{head}/2/nsubj {verb}/0/ROOT ${tail}/2/dobj", labels, ids)


def path_with(verb):
    return f"<-nsubj>##{verb}##<dobj>"
