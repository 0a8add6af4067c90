"""Read the YAML files that users write, and say in one line what is wrong with them."""

import difflib
import os
import re
from collections.abc import Collection, Hashable, Iterable
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import pydantic
import yaml

T = TypeVar("T")

#: A list, which may be written as its only item.
Several = Annotated[
    list[T],
    pydantic.BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
    pydantic.Field(min_length=1),
]
Label = pydantic.StrictInt | pydantic.StrictFloat | str
PathLike = str | os.PathLike[str]
FileName = Annotated[str, pydantic.Field(min_length=1)]

MAX_VALUES = 10**6


def _refuse_truth(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"It should be a number, not {str(value).lower()}.")
    return value


Integer = Annotated[int, pydantic.BeforeValidator(_refuse_truth)]
Number = Annotated[float, pydantic.BeforeValidator(_refuse_truth)]


def closest(name: object, known: Iterable[object], cutoff: float = 0.6) -> str | None:
    spellings = {str(each).lower(): str(each) for each in known}
    found = difflib.get_close_matches(str(name).lower(), spellings, n=1, cutoff=cutoff)
    return spellings[found[0]] if found else None


def require_known(names: Iterable[Any], known: Collection[Any], what: str) -> None:
    """Refuse a name that is not known, suggesting the nearest that is."""
    for name in names:
        if name in known:
            continue
        listed = [str(each) for each in known]
        choices = ", ".join(listed[:25]) + (", ..." if len(listed) > 25 else "")
        remedy = f"Choose from {choices}." if listed else "There are none."
        if guess := closest(name, listed):
            remedy = f"Did you mean {guess!r}?"
        raise ValueError(f"Unknown {what} {name!r}. {remedy}")


def expanded(name: str, folder: Path) -> str:
    """A path with ``~`` and environment variables filled in. An unset one must be a real name's ``$``."""
    text = os.path.expanduser(os.path.expandvars(name))  # noqa: PTH111  pathlib would break a URL
    unset = [word for word in re.findall(r"\$\{?([^\W\d]\w*)", name) if not os.environ.get(word)]
    if unset and not (folder / re.sub(r"(?<=[^/])/[^$]*$", "", name)).exists():  # the rest may yet be made
        raise ValueError(f"{name} needs the environment variable {unset[0]}. Set it, or write the path out.")
    return name if unset else text


def beside(folder: Path, name: str) -> Path:
    """A path as a settings file in ``folder`` means it."""
    return folder / expanded(name, folder)


class _Loader(yaml.SafeLoader):
    """Safe YAML in which no key is lost, ``1e-3`` is a number and dates and ``0123`` stay text."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen: set[Hashable] = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise yaml.MarkedYAMLError(
                    None, None, f"the key {key.value!r} is given twice", key.start_mark
                )
            seen.add(key.value)
        return node

    def construct_whole_number(self, node: Any) -> int | str:
        """YAML 1.1 would read a gauge's number in base 8, and a time of day in base 60."""
        return node.value if re.search(r"^[-+]?0\d|:", node.value) else self.construct_yaml_int(node)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_whole_number)
# 30 February is a date in some calendars.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def _refuse_endless(content: Any) -> None:
    """Aliases let a few lines stand for billions of values, or for themselves."""
    pending = [content]
    for _ in range(MAX_VALUES):
        if not pending:
            return
        value = pending.pop()
        pending.extend(
            value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        )
    raise ValueError(f"It holds over {MAX_VALUES:,} values. Remove the aliases that repeat them.")


class Settings(pydantic.BaseModel):
    """One mapping of a settings file. It has no keys but its fields."""

    model_config = pydantic.ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _check(cls, given: Any) -> Any:
        given = cls.expand(given)
        if not isinstance(given, dict):
            raise ValueError(f"Expected keys such as {next(iter(cls.model_fields))!r}, not {given!r:.60}.")
        if cls.model_config.get("extra") != "allow":
            require_known(given, cls.model_fields, "key")
        return given

    @classmethod
    def expand(cls, given: Any) -> Any:
        """Write a short form out as a mapping."""
        return given

    def given(self, *keys: str) -> dict[str, Any]:
        """Those of the keys that the file sets. The others keep the defaults of the function called."""
        return {
            key: getattr(self, key) for key in keys or type(self).model_fields if key in self.model_fields_set
        }

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            content = yaml.load(path.read_bytes(), _Loader)
            _refuse_endless(content)
            if content is None:
                raise ValueError("The file is empty.")
            return cls.model_validate(content)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise ValueError(f"{path}, line {line}: {_yaml_problem(error)}.") from None
        except yaml.YAMLError:
            raise ValueError(f"{path} is not UTF-8 text. Name a YAML file, saved as UTF-8.") from None
        except pydantic.ValidationError as error:
            raise ValueError(f"{path}: {_first_problem(error)}") from None
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path}: {error}") from None


def _yaml_problem(error: yaml.MarkedYAMLError) -> str:
    if "'\\t'" in str(error.problem):
        return "YAML allows no tabs; use spaces"
    if error.problem_mark and "\xa0" in (error.problem_mark.buffer or ""):
        return "the file has no-break spaces, as text from a web page may; type plain ones"
    if "alias" in f"{error.context} {error.problem}":
        return f'{error.problem}; put a pattern that starts with * in quotes, as "*.nc"'
    return ", ".join(filter(None, [error.context, error.problem]))


def _first_problem(error: pydantic.ValidationError) -> str:
    problem = error.errors()[0]
    # The other parts of a location name the member of a union that was tried.
    keys = [str(part) for part in problem["loc"] if isinstance(part, str) and not _is_type_name(part)]
    if problem["type"] == "missing":
        text = f"The key {keys.pop()!r} is missing."
    elif problem["type"] == "value_error":
        text = str(problem["ctx"]["error"])
    elif problem["type"] == "too_short" and not problem["input"]:
        text = "It is empty. Fill it, or leave the key out."
    else:
        text = f"{problem['msg'].replace('Input should', 'It should')}, not {problem['input']!r:.60}."
    return f"{'.'.join(keys)}: {text}" if keys else text


def _is_type_name(part: str) -> bool:
    return "[" in part or part in {"bool", "int", "float", "str", "constrained-str", "constrained-int"}
