"""A verdict is decided once, as data, with the checks that can withhold it.

The terminal, the report, `summary.json` and `--fail-on` only word it.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from recsim_eval.core.errors import InputError, suggest
from recsim_eval.core.notices import Notice

Standing = Literal["better", "worse", "unclear", "withheld"]


@dataclass(frozen=True)
class Check:
    """One test of whether an analysis is valid.

    A failed check is `mended` if the analysis took a valid method in place of the usual one, and
    `overruled` if the user named it. Only the status `failed` withholds a verdict.
    """

    name: str  # also its warning's code, and what `--overrule` takes
    status: Literal["passed", "failed", "mended", "overruled"]
    detail: str  # what was found and, if it failed, how to go on
    subject: str = ""  # the arm, candidate or metric that it concerns, or empty for all

    def concerns(self, *subjects: str) -> bool:
        return self.subject in ("", *subjects)

    def withholds(self, subject: str = "") -> bool:
        return self.status == "failed" and self.concerns(subject)

    @property
    def notice(self) -> Notice:
        return Notice(self.name, self.detail)


def check_overruled(given: str | Iterable[str], known: Collection[str]) -> list[str]:
    """The names of the checks to overrule. One that the analysis does not have is refused."""
    names = [given] if isinstance(given, str) else list(given)
    for name in names:
        if name not in known:
            raise InputError(f'There is no check "{name}" to overrule. {suggest(name, known)}')
    return names


def overruling(checks: Iterable[Check], names: Collection[str]) -> list[Check]:
    """The checks, with the failed ones among `names` marked as overruled."""
    return [
        replace(check, status="overruled")
        if check.status == "failed" and check.name in names
        else check
        for check in checks
    ]


def checklist(known: Mapping[str, str], found: Sequence[Check]) -> list[Check]:
    """Each known check as it was found, or else as passed, with the words that it then has."""
    return [
        check
        for name, passed in known.items()
        for check in [one for one in found if one.name == name] or [Check(name, "passed", passed)]
    ]


@dataclass(frozen=True)
class Verdict:
    """The decision in sentences, and how each thing that was compared stands to its baseline."""

    sentences: Sequence[str] = ()
    standings: Mapping[str, Standing] = field(default_factory=dict)
    checks: Sequence[Check] = ()

    def summary(self, warnings: Iterable[str] = (), notes: Iterable[str] = ()) -> dict[str, Any]:
        """The part of `summary.json` that every result has. A check that did not pass warns."""
        notices = (check.notice for check in self.checks if check.status != "passed")
        return {
            "verdict": list(self.sentences),
            "standings": dict(self.standings),
            "checks": [asdict(check) for check in self.checks],
            **warnings_and_codes(list(dict.fromkeys([*notices, *warnings]))),
            "notes": list(notes),
        }

    @classmethod
    def of(cls, summary: Mapping[str, Any]) -> "Verdict":
        sentences = summary.get("verdict", [])
        if isinstance(sentences, Mapping):  # `validate` has a verdict on each outcome
            sentences = [sentence for some in sentences.values() for sentence in some]
        checks = [Check(**check) for check in summary.get("checks", [])]
        return cls(list(sentences), dict(summary.get("standings", {})), checks)


def warnings_and_codes(warnings: Sequence[str]) -> dict[str, list[str]]:
    return {
        "warnings": [str(text) for text in warnings],
        "warning_codes": [text.code if isinstance(text, Notice) else "other" for text in warnings],
    }
