"""Reading a YAML file that a user gives us."""

from pathlib import Path
from typing import Any

import yaml

from forethought.errors import InputError

SIZE_LIMIT = 2**20


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_bytes(path: Path, kind: str) -> bytes:
    """`kind` is what the file should be, such as "settings file"."""
    try:
        with path.open("rb") as file:
            content = file.read(SIZE_LIMIT + 1)
    except OSError as error:
        raise InputError(f"Cannot read the {kind} {path}: {error.strerror}.") from None
    if len(content) > SIZE_LIMIT:
        raise InputError(f"{path} is larger than a {kind} may be (1 MiB).")
    return content


def read_yaml(path: Path, kind: str) -> object:
    content = read_bytes(path, kind)
    try:
        return yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path} is not valid YAML{line}: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML in UTF-8: {str(error).splitlines()[0]}.") from None
