"""Reads YAML key by key, so that each error can name its line."""

import difflib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TypeVar

import yaml

from headend.controller import limits
from headend.errors import Errors, InputError

T = TypeVar("T")


class Section:
    """One mapping. Values stay text until a parser asks, so YAML's own guesses never apply.

    Given `errors`, it adds to them where it can carry on, and its caller must raise them.
    """

    def __init__(
        self,
        path: Path,
        node: yaml.Node,
        name: str,
        keys: Collection[str] | None,
        errors: Errors | None = None,
    ) -> None:
        self._path, self._name, self._line, self._errors = path, name, _line(node), errors
        self._misspelt: dict[str, InputError] = {}
        self._entries = self._flatten(node, 0)
        for key in self._entries:
            if keys is not None and key not in keys:
                close = difflib.get_close_matches(key.lower(), keys, n=1)
                cure = f"did you mean {close[0]}?" if close else f"use one of {', '.join(keys)}"
                self._report(error := self.error(f"unknown key; {cure}", key))
                self._misspelt.update(dict.fromkeys(close, error))

    @staticmethod
    def read(path: Path, keys: Collection[str], errors: Errors) -> "Section":
        try:
            with path.open("rb") as file:
                text = file.read(limits.CONFIG_BYTES + 1)
            _check_size(path, text)
            node = yaml.compose(text, yaml.CSafeLoader)
        except OSError as error:
            raise InputError(
                f"{path}: cannot read it ({error.strerror}). Check its name and permissions."
            ) from error
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise InputError(
                f"{path}, line {line}: not valid YAML ({error.problem}). "
                "Use plain spaces, not tabs, and put quotes round a name that starts with *."
            ) from None
        except yaml.YAMLError:
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        if node is None:
            raise InputError(f"{path} is empty. It needs at least `links`.")
        return Section(path, node, "", keys, errors)

    @staticmethod
    def of(
        name: Path,
        mapping: object,
        keys: Collection[str],
        describe: Callable[[object], str],
        errors: Errors,
    ) -> "Section":
        """A program's own mapping. `describe` gives the text of each value in it."""

        def compose(value: object, depth: int) -> yaml.Node:
            if isinstance(value, Mapping) and depth <= limits.CONFIG_DEPTH:
                items = [item for item in value.items() if item[1] is not None]
                return yaml.MappingNode("", [[compose(x, depth + 1) for x in i] for i in items])
            if isinstance(value, list | tuple) and depth <= limits.CONFIG_DEPTH:
                return yaml.SequenceNode("", [compose(each, depth + 1) for each in value])
            return yaml.ScalarNode("", describe(value))

        return Section(name, compose(mapping, 0), "", keys, errors)

    def names(self) -> list[str]:
        return list(self._entries)

    def is_text(self, key: str) -> bool:
        return key in self._entries and isinstance(self._entries[key][1], yaml.ScalarNode)

    def strict_section(self, key: str, keys: Collection[str]) -> "Section":
        """One that raises each error at once. It is empty if the key is missing."""
        node = self._node(key) if key in self._entries else yaml.MappingNode("", [])
        return Section(self._path, node, self._place(key), keys)

    def section(self, key: str, keys: Collection[str] | None) -> "Section":
        return Section(self._path, self._node(key), self._place(key), keys, self._errors)

    def sections(self, key: str, keys: Collection[str]) -> list["Section"]:
        """A list of mappings."""
        if not isinstance(node := self._node(key), yaml.SequenceNode):
            raise self.error("give it a list, with each item starting `- `", key)
        return [
            Section(self._path, item, self._place(key), keys, self._errors) for item in node.value
        ]

    def need(self, key: str, parse: Callable[[str], T]) -> T:
        node = self._node(key)
        if not isinstance(node, yaml.ScalarNode) or not node.value.strip():
            raise self.error("give it a single value, in quotes if it starts with { or [", key)
        try:
            return parse(node.value.strip())
        except ValueError as error:
            raise self.error(str(error), key) from None

    def get(self, key: str, parse: Callable[[str], T], default: T) -> T:
        try:
            return self.need(key, parse) if key in self._entries else default
        except InputError as error:
            self._report(error)
            return default

    def need_all(self, **parsers: Callable[[str], T]) -> list[T]:
        if errors := self._errors:
            for key, parse in parsers.items():
                errors.attempt(self.need, key, parse)
        return [self.need(key, parse) for key, parse in parsers.items()]

    def each(self, key: str, parse: Callable[[str], T]) -> list[T]:
        """A list of single values."""
        node = self._node(key)
        if not isinstance(node, yaml.SequenceNode) or not all(
            isinstance(item, yaml.ScalarNode) for item in node.value
        ):
            raise self.error("give it a list of values, like [a, b]", key)
        try:
            return [parse(item.value.strip()) for item in node.value]
        except ValueError as error:
            raise self.error(str(error), key) from None

    def error(self, message: str, key: str | None = None) -> InputError:
        line, place = self._line, self._name
        if key is not None:
            line, place = self._entries[key][0], self._place(key)
        source = f"{self._path}, line {line}" if line else str(self._path)
        text = ": ".join(filter(None, (source, place, message)))
        return InputError(text if text.endswith("?") else text + ".")

    def _report(self, error: InputError) -> None:
        if self._errors is None:
            raise error
        self._errors.add(error)

    def _place(self, key: str) -> str:
        return f"{self._name}.{key}" if self._name else key

    def _node(self, key: str) -> yaml.Node:
        if key not in self._entries:
            raise self._misspelt.get(key) or self.error(f"{key} is missing; add it")
        return self._entries[key][1]

    def _flatten(self, node: yaml.Node, depth: int) -> dict[str, tuple[int, yaml.Node]]:
        if not isinstance(node, yaml.MappingNode) or depth > limits.CONFIG_DEPTH:
            raise self.error("expected indented `key: value` lines here")
        own: dict[str, tuple[int, yaml.Node]] = {}
        for key, value in node.value:
            self._line, first = _line(key), self._line
            if not isinstance(key, yaml.ScalarNode):
                raise self.error("a key must be plain text; put it in quotes")
            if key.value in own:
                raise self.error(f"{key.value} is given twice; remove one")
            own[key.value], self._line = (self._line, value), first
        merged = self._flatten(own.pop("<<")[1], depth + 1) if "<<" in own else {}
        return merged | own


def _line(node: yaml.Node) -> int:
    """0 for a node that is from no file."""
    return node.start_mark.line + 1 if node.start_mark else 0


def _check_size(path: Path, text: bytes) -> None:
    if len(text) > limits.CONFIG_BYTES:
        raise InputError(f"{path} is over {limits.CONFIG_BYTES >> 20} MiB. Name links by globs.")
    depth = 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > limits.CONFIG_DEPTH:
            raise InputError(f"{path} nests more than {limits.CONFIG_DEPTH} deep. Flatten it.")
