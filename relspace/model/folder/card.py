"""The model card, filled from the runs that made the model."""

import json
from typing import Any

OPENING = """\
---
library_name: relspace
tags:
- relation-extraction
---

# A relspace relation encoder

It turns a sentence with two marked entities into a vector for the relation between them.

```python
import relspace

model = relspace.load("path/to/this/folder")
model.encode(["<e1>Bill Gates</e1> founded <e2>Microsoft</e2>."])
```

The licences of the base encoder and of the data below apply to these weights.
"""
# A head's settings can run to thousands of lines; the run's own entry sums them up.
UNLISTED = ("stage", "settings")


def render_card(history: list[dict[str, Any]], head: dict[str, Any] | None = None) -> str:
    sections = [OPENING]
    classifier = [{"stage": "the head, which `model.predict` uses", **head}] if head else []
    for entry in history + classifier:
        facts = {name: value for name, value in entry.items() if name not in UNLISTED}
        # Indented JSON is a code block that no file or label name can break out of.
        lines = json.dumps(facts, indent=2, ensure_ascii=False).split("\n")
        sections.append(f"## {entry['stage'].capitalize()}\n\n" + "".join(f"    {line}\n" for line in lines))
    return "\n".join(sections)
