"""The campaign file's JSON Schema and reference tables, both made from the models."""

import json
from collections.abc import Iterator
from typing import Any

from seatrial.campaign.settings import campaign_model


def json_schema() -> str:
    return json.dumps(campaign_model().model_json_schema(), indent=1) + "\n"


def markdown() -> str:
    schema = campaign_model().model_json_schema()
    return "\n".join(_tables("", schema, schema["$defs"]))


def _tables(path: str, section: dict[str, Any], definitions: dict[str, Any]) -> Iterator[str]:
    lines = [f"### {f'`{path}`' if path else 'Top level'}", ""]
    lines += ["| Key | Default | Meaning |", "|---|---|---|"]
    inner = []
    for key, field in section["properties"].items():
        forms = list(_forms(field, definitions))
        name = f"{path}.{key}".lstrip(".")
        sections = [(name, form) for form in forms if "properties" in form]
        default = ""
        if key in section.get("required", ()):
            default = "required"
        elif not sections and field.get("default") not in (None, {}, []):
            default = f"`{json.dumps(field['default'])}`"
        values = dict.fromkeys(f"`{value}`" for form in forms for value in form.get("enum", ()))
        meaning = field["description"] + (f" Values: {', '.join(values)}." if values else "")
        label = f"[`{key}`](#{name.replace('.', '')})" if sections else f"`{key}`"
        lines.append(f"| {label} | {default} | {meaning} |")
        inner += sections
    yield "\n".join(lines) + "\n"
    for name, form in dict(inner).items():  # A section may stand alone or in a list.
        yield from _tables(name, form, definitions)


def _forms(field: dict[str, Any], definitions: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Each shape that a value, or an item of it, may have."""
    yield definitions[field["$ref"].rpartition("/")[2]] if "$ref" in field else field
    inner = [field.get("items"), field.get("additionalProperties"), *field.get("anyOf", ())]
    for form in (x for x in inner if isinstance(x, dict)):
        yield from _forms(form, definitions)
