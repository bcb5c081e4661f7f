"""Whatever a schema's grammar allows is valid, by the judgement of Python's jsonschema."""

import json
import random
import subprocess
from pathlib import Path

import jsonschema
import pytest

VOCABULARY = Path(__file__).parents[2] / ".cache/llama.cpp/models/ggml-vocab-gpt-2.gguf"
FORMATS = jsonschema.FormatChecker(["uuid"])
STRING, INTEGER = {"type": "string"}, {"type": "integer"}

SCALARS = [
    True,
    {},
    STRING,
    INTEGER,
    {"type": "number"},
    {"type": ["boolean", "null"]},
    {"const": {"a": [1, None, 'é"\n']}},
    {"type": "string", "enum": ["a", "ab", "\\", 1]},
    {"type": "string", "minLength": 2, "maxLength": 5},
    {"type": "string", "minLength": 3},
    {"type": "string", "maxLength": 0},
    {"type": "string", "maxLength": 200},
    {"type": "string", "maxLength": 65536},
    {"type": "string", "pattern": r"^[A-Z]{2}-\d{1,3}(\.\w+)?$"},
    {"type": "string", "pattern": "^https?://"},
    {"type": "string", "pattern": "^a$|^[^b]c.$"},
    {"type": "string", "format": "uuid"},
    {"type": "integer", "minimum": -12, "exclusiveMaximum": 130},
    {"type": "integer", "minimum": 0.5, "maximum": 2.5},
    {"type": "integer", "exclusiveMinimum": 0, "maximum": 9007199254740991},
    {"type": "integer", "maximum": -7},
    {"type": "integer", "minimum": 0, "maximum": 100, "multipleOf": 5},
    {"type": "number", "exclusiveMinimum": 0, "maximum": 1},
    {"type": "number", "minimum": -2.5},
]
COMPOSITES = [
    {"type": "object", "properties": {}, "additionalProperties": False},
    {"type": "object", "required": ["a"], "additionalProperties": INTEGER},
    {"properties": {"a": INTEGER, "é": INTEGER, "no": False}, "additionalProperties": STRING},
    {"type": "object", "patternProperties": {"^x[0-9]$": INTEGER}, "additionalProperties": False},
    {"type": "object", "propertyNames": {"enum": ["p", "q"]}, "minProperties": 1, "maxProperties": 2},
    {"type": "array", "prefixItems": [INTEGER, STRING], "items": {"type": "null"}, "minItems": 3, "maxItems": 4},
    {"type": "array", "prefixItems": [INTEGER], "items": False},
    {"type": "array", "maxItems": 0},
    {"properties": {name: INTEGER for name in "abcdefghij"}, "required": list("abcdefgh")},
    {"$defs": {"a b/c": {"properties": {"next": {"$ref": "#/$defs/a%20b~1c"}}}}, "$ref": "#/$defs/a%20b~1c"},
    {
        "allOf": [{"properties": {"a": {"minimum": 3}}}, {"properties": {"a": {**INTEGER, "maximum": 5}}}],
        "required": ["a"],
    },
    {"properties": {"a": INTEGER, "b": STRING}, "anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
    {"type": "number", "anyOf": [STRING, INTEGER]},
    {"oneOf": [{"properties": {"kind": {"const": kind}}, "required": ["kind"]} for kind in ("x", "y")]},
]


def random_schema(rng, depth=3):
    kind = rng.choice(["object", "object", "array", "anyOf", "scalar"]) if depth else "scalar"
    if kind == "object":
        names = rng.sample(["a", "ab", "b", "", 'q"', "é", "type", "$ref"], rng.randint(1, 6))
        return {
            "type": "object",
            "properties": {name: random_schema(rng, rng.randrange(depth)) for name in names},
            "required": rng.sample(names, rng.randint(0, len(names))),
            **rng.choice([{}, {"additionalProperties": False}, {"additionalProperties": INTEGER}]),
        }
    if kind == "array":
        limits = rng.choice([{}, {"minItems": 2}, {"maxItems": 1}, {"minItems": 1, "maxItems": 3}])
        return {"type": "array", "items": random_schema(rng, depth - 1), **limits}
    if kind == "anyOf":
        return {"anyOf": [random_schema(rng, depth - 1) for _ in range(2)]}
    return rng.choice(SCALARS)


@pytest.fixture(scope="module")
def check(build_dir):
    command = [build_dir / "tests/chat_grammar_probe", VOCABULARY]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as probe:

        def run(schema, as_call=False):
            print(json.dumps({"schema": schema, "count": 10, "as_call": as_call}), file=probe.stdin, flush=True)
            replies = json.loads(probe.stdout.readline())
            assert replies
            for reply in replies:
                value = json.loads(reply.removeprefix("<|python_tag|>"))
                jsonschema.validate(value["parameters"] if as_call else value, schema, format_checker=FORMATS)

        yield run


@pytest.mark.parametrize("schema", SCALARS + COMPOSITES, ids=json.dumps)
def test_each_keyword(check, schema):
    check(schema)


@pytest.mark.parametrize("schema", [schema for schema in COMPOSITES if "properties" in schema], ids=json.dumps)
def test_arguments_in_any_order(check, schema):
    check(schema, as_call=True)


@pytest.mark.parametrize("seed", range(30))
def test_random_schemas(check, seed):
    schema = random_schema(random.Random(seed))
    check(schema)
    check({"properties": {"value": schema}, "required": ["value"]}, as_call=True)
