"""The OpenAPI document and every --help, as facts of one line each, without their prose.

`python -m tests.released.interfaces VERSION` pins those of a new release.
"""

import json
import lzma
import re
import sys
import tempfile
from contextlib import redirect_stdout, suppress
from io import StringIO
from pathlib import Path
from unittest.mock import patch

from fim_service.api.app import create_api
from fim_service.cli import main
from fim_service.config.settings import Settings
from fim_service.stream.parts import Stream

FOLDER = Path(__file__).parent
PROSE = {"title", "description", "summary", "example"}


def help_of(*command):
    with (
        patch.dict("os.environ", COLUMNS="1000"),
        redirect_stdout(StringIO()) as text,
        suppress(SystemExit),
    ):
        main([*command, "--help"])
    return re.sub(" +", " ", text.getvalue().replace("─", ""))


def as_built():
    with tempfile.TemporaryDirectory() as folder:
        openapi = create_api(Stream(Settings(data_dir=Path(folder)))).openapi()
    commands = re.findall(r"^│ ([a-z]+) ", help_of(), re.MULTILINE)
    return {"openapi": openapi, "help": {command: help_of(command) for command in commands}}


def as_released(version):
    return json.loads(lzma.decompress((FOLDER / f"{version}.json.xz").read_bytes()))


def flag_facts(interfaces):
    for command, text in interfaces["help"].items():
        yield f"fim {command}"
        for flags, rest in re.findall(r"^│ ((?:-[-\w]+ )+)(.*)", text, re.MULTILINE):
            facts = [""] + [f"default {it}" for it in re.findall(r"\[default: ([^(].*?)\]", rest)]
            for kind, names in re.findall(r"\[(choices|env var): (.*?)\]", rest):
                facts += [f"{kind} {name}" for name in names.split(", ")]
            for flag in flags.split():
                yield from (f"fim {command} {flag} {fact}" for fact in facts)


def route_facts(interfaces):
    document = interfaces["openapi"]

    def facts(place, node):
        if isinstance(node, list):
            for each in node:
                name = each.get("name", "") if isinstance(each, dict) else ""
                yield from facts(f"{place} {name}".strip(), each)
        elif not isinstance(node, dict):
            yield f"{place} {json.dumps(float(node) if type(node) is int else node)}"
        elif "$ref" in node:
            yield from facts(place, document["components"]["schemas"][node["$ref"].split("/")[-1]])
        else:
            for key, value in node.items():
                if key == "anyOf":
                    yield from facts(place, [it for it in value if it != {"type": "null"}])
                elif key not in PROSE or place.endswith("properties"):
                    yield from facts(f"{place} {key}", value)

    return facts("paths", document["paths"])


if __name__ == "__main__":
    (FOLDER / f"{sys.argv[1]}.json.xz").write_bytes(lzma.compress(json.dumps(as_built()).encode()))
