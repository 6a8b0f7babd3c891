"""Files that rename labels."""

import json
from collections import Counter
from pathlib import Path

from relspace.data.files import open_text, quote
from relspace.data.folders import check_readable
from relspace.data.labels import NUMBER, as_labels
from relspace.data.report import ROW_ERRORS, explain
from relspace.errors import UserError


def read_label_names(path: Path | None) -> dict[str, str]:
    """Reads `{label: name}`, `{label: [name, description]}` or `{name: number}`."""
    if path is None:
        return {}
    check_readable(path := Path(path))
    with open_text(path) as file:
        content = file.read()
    try:
        entries = json.loads(content, object_pairs_hook=tuple)
        if type(entries) is not tuple:
            raise UserError(f"it holds {quote(entries)}")
        pairs = [(key, as_labels(dict(x)["name"] if type(x) is tuple else x)[0]) for key, x in entries]
    except (*ROW_ERRORS, RecursionError) as error:
        raise UserError(f"{path} is not a JSON object from labels to names: {explain(error)}") from None
    if all(NUMBER.fullmatch(name) for _, name in pairs) and not all(NUMBER.fullmatch(x) for x, _ in pairs):
        pairs = [(number, name) for name, number in pairs]
    for label, count in Counter(label for label, _ in set(pairs)).most_common(1):
        if count > 1:
            raise UserError(f"{path} gives the label {quote(label)} {count} names")
    return dict(pairs)
