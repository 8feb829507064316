"""The building blocks of every settings section."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Section(BaseModel):
    """One object of the config. A field's docstring is its entry in docs/settings.md."""

    model_config = ConfigDict(
        frozen=True,
        defer_build=True,  # a run uses few of the algorithms' sections
        extra="ignore",
        allow_inf_nan=False,
        protected_namespaces=(),
    )
    DEFAULTS: ClassVar[Mapping[str, Any]] = {}

    def model_post_init(self, context: Any) -> None:
        for key, value in self.own_defaults(context).items():
            if not self.is_set(key):
                self.__dict__[key] = value

    def own_defaults(self, context: Any) -> Mapping[str, Any]:
        """Return the defaults that an algorithm puts in place of the fields' own."""
        return self.DEFAULTS

    def is_set(self, key: str) -> bool:
        """Whether the user wrote `key`, as opposed to leaving it at its default."""
        return key in self.model_fields_set


def plain(name: str) -> str:
    """A name without its case and separators."""
    return "".join(letter for letter in name.lower() if letter.isalnum())


def in_any_case(*names: str) -> BeforeValidator:
    """Read `maskableppo` as `MaskablePPO`, and `LeakyReLU` as `leaky_relu`."""
    spellings = {plain(name): name for name in names}
    return BeforeValidator(
        lambda value: spellings.get(plain(value), value) if isinstance(value, str) else value
    )


def _not_a_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number, not true or false")
    return value


_NUMERIC = BeforeValidator(_not_a_boolean)

Number = Annotated[float, _NUMERIC]
Positive = Annotated[float, Field(gt=0), _NUMERIC]
NonNegative = Annotated[float, Field(ge=0), _NUMERIC]
Share = Annotated[float, Field(ge=0, le=1), _NUMERIC]
Whole = Annotated[int, Field(ge=0), _NUMERIC]
Count = Annotated[int, Field(ge=1), _NUMERIC]
