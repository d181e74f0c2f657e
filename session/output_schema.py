"""--output-schema: the answer must be JSON that fits a JSON Schema."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from jsonschema import Draft202012Validator, SchemaError, validators
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]
from referencing import Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

import prompts
from runs.events import End
from runs.stop import Stop
from workspace.errors import ToolError
from workspace.files.settings_text import parse_jsonc, read_settings_text

if TYPE_CHECKING:  # a bad schema is refused before the SDK loads
    from runs.run import Run

_FENCED = re.compile(r"```\w*\n(.*)\n```", re.DOTALL)
_MOST_PROBLEMS = 5
_MOST_PROBLEM_CHARS = 300


class SchemaJudge:
    name = "the output schema"

    def __init__(self, validator: Validator, run: "Run") -> None:
        self._validator = validator
        self._run = run
        self._problem = ""  # with the latest answer

    def introduction(self) -> str:
        schema = json.dumps(self._validator.schema, ensure_ascii=False, separators=(",", ":"))
        return prompts.OUTPUT_SCHEMA.format(schema=schema)

    def objection(self, answer: str) -> str | None:
        # The person gets the answer with its secrets masked, so it must fit like that.
        self._problem = self._problem_with(self._run.masker.for_own_words().mask(answer))
        if not self._problem:
            return None
        self._run.events.notice(f"The answer does not fit --output-schema: {self._problem}")
        return prompts.OUTPUT_MISFIT.format(problem=self._problem)

    def describe(self, end: End) -> None:
        end.partial_answer = None  # a program would take it for the JSON
        if end.answer is not None:
            end.output = _value_of(self._run.masker.for_own_words().mask(end.answer))
            end.answer = json.dumps(end.output, indent=2)  # ASCII, so any stream carries it whole
        elif self._problem and end.error:
            end.error += f" The last answer does not fit --output-schema: {self._problem}"

    def _problem_with(self, answer: str) -> str:
        try:
            errors = list(self._validator.iter_errors(_value_of(answer)))
        except (ValueError, RecursionError) as error:
            return f"it is not JSON alone ({error})."
        problems = []
        for misfit in errors[:_MOST_PROBLEMS]:
            cause = best_match([misfit])
            message = cause.message
            if len(message) > _MOST_PROBLEM_CHARS:  # it quotes the value, which can be huge
                half = _MOST_PROBLEM_CHARS // 2
                message = f"{message[:half]} ... {message[-half:]}"
            problems.append(f"at {cause.json_path}, {message}.")
        if len(errors) > len(problems):
            problems.append(f"There are {len(errors) - len(problems)} more misfits.")
        return " ".join(problems)


def read_schema(path: str) -> Validator:
    """Raises Stop for a file that could not judge an answer."""

    def refuse(problem: str) -> NoReturn:
        raise Stop(f"--output-schema {path}: {problem}.", "usage") from None

    try:
        schema = parse_jsonc(read_settings_text(Path(path).expanduser()))
    except ToolError as refusal:
        refuse(f"it {refusal}")
    except (ValueError, RecursionError) as error:
        refuse(f"this is not JSON ({error})")
    example = 'Write a JSON Schema, such as {"type": "object", "required": ["summary"]}'
    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        refuse(f"this is no JSON Schema. {example}")
    kind = validators.validator_for(schema, default=Draft202012Validator)
    if not schema.keys() & kind.VALIDATORS.keys():  # such as a sample answer, or an API's wrapper
        refuse(f"it has no rule at its top level, so any answer would fit. {example}")
    # With a registry of our own, the library fetches no $ref from the network.
    validator: Validator = kind(schema, registry=REGISTRY, format_checker=kind.FORMAT_CHECKER)
    try:
        kind.check_schema(schema)
        root = Resource.from_contents(schema, default_specification=DRAFT202012)
        _look_up_references(root, REGISTRY.resolver_with_root(root))
        validator.is_valid(None)  # a $ref may lead back to itself
    except SchemaError as error:
        refuse(f"at {error.json_path}, {error.message}")
    except Unresolvable as error:
        refuse(f'the $ref "{error.ref}" leads to nothing in this file. Put that part in $defs')
    except RecursionError:
        refuse("a $ref leads back to itself, with nothing in between")
    return validator


def _look_up_references(part: Resource[Any], resolver: Any) -> None:
    resolver = resolver.in_subresource(part)
    if isinstance(part.contents, dict) and "$ref" in part.contents:
        resolver.lookup(part.contents["$ref"])
    for inner in part.subresources():
        _look_up_references(inner, resolver)


def _value_of(answer: str) -> Any:
    """Models put JSON in a code fence out of habit, which is no reason for another request."""
    fenced = _FENCED.fullmatch(answer.strip())
    value = json.loads(fenced[1] if fenced else answer)
    json.dumps(value, allow_nan=False)  # Python reads NaN and 1e999, which other programs refuse
    return value
