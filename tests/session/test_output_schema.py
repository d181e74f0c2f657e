import json

import pytest
from helpers import put

import client

SCHEMA = {
    "type": "object",
    "required": ["risk"],
    "properties": {"risk": {"$ref": "#/$defs/risk"}, "score": {"type": "number"}},
    "$defs": {"risk": {"enum": ["low", "h\u00f6g"]}},
}


@pytest.fixture
def schema(tmp_path):
    put(tmp_path, {"schema.json": json.dumps(SCHEMA)})
    return tmp_path / "schema.json"


@pytest.mark.parametrize("backend", ["gemini", "ollama"])
def test_a_misfit_goes_back_and_only_the_json_is_printed(corral, ws, schema, backend, request):
    server = request.getfixturevalue(backend)
    answers = ["It is low.", '{"risk": "no"}', '{"risk": "low", "score": NaN}']
    server.play(*answers, '```json\n{"risk": "h\u00f6g"}\n```')
    ran = corral("-q", "--backend", backend, "--output-schema", schema, "task")
    assert (ran.code, json.loads(ran.out)) == (0, {"risk": "h\u00f6g"})
    assert "$defs" in json.dumps(server.requests[0]) and "at $.risk" in server.sent()


def test_an_answer_that_never_fits_is_a_failure(corral, gemini, ws, schema):
    gemini.play("{}", "[]")
    ran = corral("-q", "--max-iterations", 2, "--output-schema", schema, "task")
    assert (ran.code, ran.out) == (1, "") and "The last answer does not fit" in ran.err


@pytest.mark.slow
def test_a_program_gets_the_value(gemini, ws, schema):
    gemini.play('{"risk": "low"}')
    assert client.run("task", ws, output_schema=schema).output == {"risk": "low"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "schema.json"),
        ("{", "not JSON"),
        ("[]", "no JSON Schema"),
        ('{"name": "x", "schema": {"type": "object"}}', "any answer would fit"),
        ('{"type": "text"}', "at $.type"),
        ('{"pattern": "("}', "regex"),
        ('{"properties": {"a": {"$ref": "#/$defs/a"}}}', "leads to nothing"),
        ('{"items": {"$ref": "other.json"}}', "leads to nothing"),
        ('{"$ref": "#"}', "back to itself"),
    ],
)
def test_a_bad_schema_is_refused_before_any_request(corral, gemini, ws, tmp_path, text, cause):
    put(tmp_path, {"schema.json": text} if text else {})
    ran = corral("--output-schema", "schema.json", "task")
    assert (ran.code, gemini.requests) == (2, []) and cause in ran.err
