"""Marks up the parts of a page that depend on the reader's choices, for its script to swap.

Options go by number, since names can hold anything.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

from markupsafe import Markup

from recsim_eval.report.parts import Choice, Json, Varied


class Views:
    def __init__(self, choices: Mapping[str, Choice]) -> None:
        self._choices = choices
        self._numbers = {
            name: {value: number for number, value in enumerate(choice.options)}
            for name, choice in choices.items()
        }
        self._seen: dict[tuple[object, str], int] = {}
        self.forms: list[str] = []  # the HTML that varied parts can take, each once
        self.varied: list[Json] = []  # for each part, its form under every mix of its choices

    def when(self, wanted: Mapping[str, str | Sequence[str]]) -> Markup:
        """Attributes that show an element only while each choice has one of these values."""
        pairs, shown = [], True
        for name, one_or_more in wanted.items():
            values = [one_or_more] if isinstance(one_or_more, str) else one_or_more
            shown &= self._choices[name].default in values
            numbers = (str(self._numbers[name].get(value, -1)) for value in values)
            pairs.append(f"{name}:{','.join(numbers)}")
        attribute = Markup(' data-when="{}"').format(" ".join(pairs)) if pairs else Markup()
        return attribute if shown else attribute + Markup(" hidden")

    def opening(self, part: Any) -> Any:
        """The part as the page opens."""
        if not isinstance(part, Varied):
            return part
        return part.make(*(self._choices[name].default for name in part.by))

    def draw(self, part: Any, macro: Callable[..., str]) -> str:
        """The part's opening HTML, which is one element. Its other forms are kept for the script.

        `macro` takes the part, and attributes for that element.
        """
        if not isinstance(part, Varied):
            return macro(part)
        mixes = product(*(self._choices[name].options for name in part.by))
        forms = [self._form(part.make(*values), macro) for values in mixes]
        self.varied.append({"by": part.by, "forms": forms})
        return macro(self.opening(part), Markup(' data-varied="{}"').format(len(self.varied) - 1))

    def _form(self, part: Any, macro: Callable[..., str]) -> int:
        key = macro, repr(part)
        if key not in self._seen:
            self._seen[key] = len(self.forms)
            self.forms.append(str(macro(part)))
        return self._seen[key]
