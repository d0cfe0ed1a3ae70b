"""JSON Schemas: refusing one that cannot be used, and checking a value against one."""

import json
from collections.abc import Iterator
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

from forethought.errors import InputError

SCHEMA_LIMIT = 200_000  # characters
DEPTH_LIMIT = 64  # levels of JSON, of which a nested object's schema takes two
_PATTERN_SECONDS = 0.1
_DATA = ("const", "default", "enum", "examples")  # keywords whose values are no schemas


def schema_text(schema: Any, what: str = "The schema") -> str:
    """The schema as text, with its properties in their order, which is the order in which a model writes them."""
    try:
        text = json.dumps(schema, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{what} is not JSON: {error}. Give a JSON Schema.") from None
    if len(text) > SCHEMA_LIMIT:
        raise InputError(f"{what} has {len(text):,} characters, and the limit is {SCHEMA_LIMIT:,}. Ask for less.")
    try:
        _validator(text)
    except ValueError as error:
        raise InputError(f"{what} cannot be used: {error}") from None
    return text


def fault(value: Any, schema: str) -> str | None:
    """The first rule of the schema that a value breaks, if any. Replies that break the same rule get the same words."""
    try:
        error = next(_validator(schema).iter_errors(value), None)
    except (TimeoutError, RecursionError):
        return "it takes too long to check"
    if error is None:
        return None
    rule = json.dumps({error.validator: error.validator_value}, ensure_ascii=False)[1:-1]
    return f"{error.json_path:.80} breaks {rule:.80}"


@lru_cache(maxsize=512)
def _validator(text: str) -> Any:
    import regex
    from jsonschema import Draft4Validator, Draft7Validator, Draft202012Validator, SchemaError, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    schema = json.loads(text)
    if not isinstance(schema, dict):
        raise ValueError('it must be a JSON object, such as {"type": "object", "properties": {...}}.')
    if schema.get("type") == "json_schema" or ("schema" in schema and "type" not in schema):
        raise ValueError('it is wrapped, as in OpenAI\'s response_format. Give only what is under "schema".')
    parts = list(_parts(schema))
    try:
        # One that names no draft may still be in an older one, as those made from zod or OpenAPI are.
        drafts: Any = Draft202012Validator, Draft7Validator, Draft4Validator
        fitting = (each for each in drafts if each(each.META_SCHEMA).is_valid(schema))
        draft: Any = validators.validator_for(schema, next(fitting, drafts[0]))
        draft.check_schema(schema, format_checker=None)
    except SchemaError as error:
        raise ValueError(f"at {error.json_path}, {error.message[:200]}. Correct it.") from None
    except TypeError:
        raise ValueError("its $schema must be an address. Leave that out.") from None
    if schema and not schema.keys() & draft.VALIDATORS.keys():
        raise ValueError(f'it has no keyword of JSON Schema. Put {[*schema][:5]} under "properties", each with a type.')
    # An empty registry fetches nothing, so a schema cannot make us open an address or a file.
    registry = Registry()
    resolver = registry.resolver_with_root(DRAFT202012.create_resource(schema))
    for part in parts:
        try:
            if isinstance(target := part.get("$ref"), str):
                resolver.lookup(target)
            if isinstance(target := part.get("pattern"), str):
                regex.compile(target)
        except Unresolvable:
            raise ValueError(f"it refers to {target!r}, which is not in it. Put that under $defs.") from None
        except regex.error as error:
            raise ValueError(f"its pattern {target!r} is no regular expression ({error}). Correct it.") from None
        if part.get("enum") == []:
            raise ValueError("it has an empty enum, which no reply could fit. List the values.")
    return _mended(draft)(schema, registry=registry)


def _parts(node: Any, depth: int = 0, *, names: bool = False) -> Iterator[dict[str, Any]]:
    """Each object in a schema that may be a schema itself. With `names`, the node's keys are not keywords."""
    if depth > DEPTH_LIMIT:
        raise ValueError(f"it is nested more than {DEPTH_LIMIT} levels deep. Flatten it.")
    if isinstance(node, list):
        for item in node:
            yield from _parts(item, depth + 1)
    elif isinstance(node, dict):
        if not names:
            yield node
        for key, item in node.items():
            if names or key not in _DATA:
                yield from _parts(item, depth + 1, names=not names and key in ("properties", "$defs", "definitions"))


@cache
def _mended(draft: Any) -> Any:
    """`re` has no time limit and no Unicode classes, and in floating point 19.99 is no multiple of 0.01."""
    import regex
    from jsonschema import ValidationError, validators

    def pattern(_validator: Any, wanted: str, value: Any, _schema: Any) -> Iterator[ValidationError]:
        if isinstance(value, str) and not regex.search(wanted, value, timeout=_PATTERN_SECONDS):
            yield ValidationError(f"does not match {wanted!r}")

    def multiple_of(validator: Any, step: float, value: Any, _schema: Any) -> Iterator[ValidationError]:
        if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
            yield ValidationError(f"is no multiple of {step}")

    return validators.extend(draft, {"pattern": pattern, "multipleOf": multiple_of})
