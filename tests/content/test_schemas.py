import json

import pytest

from outlast.content.schemas import answer_mistakes, check_schema, json_answer, mistakes
from outlast.errors import InvalidRequest

ADVICE = {"advice": "Run:\n```sh\nls\n```"}


@pytest.mark.parametrize(
    "form",
    [
        "{}",
        "\ufeff{}\n",
        "```json\n{}\n```",
        "Here:\r\n````JSON\r\n{}\r\n````\r\nDone.",
        "```json {}```",
        "```json\n{}\n```\nThen run:\n```sh\nls\n```",
        "~~~\n{}\n~~~",
    ],
)
def test_json_whose_string_holds_a_fence(form):
    assert json_answer(form.format(json.dumps(ADVICE, indent=2))) == ADVICE


def test_two_blocks_are_ambiguous():
    assert "not JSON" in answer_mistakes("```\n1\n```\nor\n```\n2\n```", {})


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^\p{L}+$", "Käse", "K4"),
        (r"^(?<year>\d{4})-\k<year>$", "2020-2020", "2020-2021"),
        (r"^[\w-.]+$", "a-b.c", "a b"),
        (r"^a[^]b$", "a\nb", "ab"),
        (r"(?P<all>^a{,2})\Z", "aa", "aaa"),
    ],
)
@pytest.mark.parametrize(
    "draft", [{}, {"$schema": "http://json-schema.org/draft-07/schema#"}, {"$schema": "urn:x"}]
)
def test_patterns_of_javascript_and_python(pattern, good, bad, draft):
    check_schema(schema := draft | {"items": {"pattern": pattern}}, "output_schema")
    assert mistakes([good], schema) == ""
    assert mistakes([good, bad], schema).startswith("At $[1]: ")


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"pattern": "("}, "regex"),
        ({"properties": {"a": {"type": "text"}}}, r"\$\.properties\.a\.type"),
        ({"$ref": "#/nowhere"}, "same schema"),
        ({"$ref": "other.json"}, "same schema"),
    ],
)
def test_a_broken_schema_is_refused_in_a_request_and_skipped_for_a_tool(schema, cause):
    with pytest.raises(InvalidRequest, match=cause):
        check_schema(schema, "output_schema")
    assert mistakes({"a": 1}, schema) == ""


def test_a_pattern_that_takes_too_long_is_skipped():
    assert mistakes("a" * 60 + "!", {"pattern": r"^(?=a)(a+)+\1$"}) == ""


def test_a_mistake_names_its_place_and_the_choices():
    optional = {"anyOf": [{"properties": {"unit": {"enum": list("abcdef")}}}, {"type": "null"}]}
    assert mistakes({"unit": "z"}, optional) == 'At $.unit: "z" is not one of ["a", "b", "c", "d", "e", "f"].'
