"""What a job returns."""

from typing import Any


class Result(dict[str, Any]):
    """The JSON object that the job's command prints, with its keys as attributes too.

    Further attributes, which each job's docstring names, hold what is too large for JSON."""

    def __init__(self, report: dict[str, Any], **attributes: Any) -> None:
        super().__init__(report)
        vars(self).update(attributes)

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the result has no {name!r}, only {', '.join([*self, *vars(self)])}")
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]
