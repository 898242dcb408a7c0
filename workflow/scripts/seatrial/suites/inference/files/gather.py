"""Bring all that a task needs into the cache, with the model in its provider's format."""

import sys
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from seatrial.core.document import Record, digest
from seatrial.core.errors import SeatrialError
from seatrial.suites.inference.client_json import read_json
from seatrial.suites.inference.files.cache import Cache, Hashed
from seatrial.suites.inference.files.hashes import Hashes
from seatrial.suites.inference.files.sources import sha256_of
from seatrial.suites.inference.providers.table import Provider, provider_named
from seatrial.suites.inference.task import Task

# The file by which a model of each format is known.
_MARKS = {
    "transformers": "*.safetensors",
    "gguf": "*.gguf",
    "onnx": "genai_config.json",
    "openvino": "openvino_model.xml",
}
_WRITERS = {"gguf": "to_gguf", "onnx": "to_onnx"}


class Files(Record):
    model: Path | None  # a GGUF file, or else a folder; None if it is yet to be converted
    precision: str = ""  # that it was converted to
    weights: str  # a digest of the model as it came
    facts: tuple[Path, ...]  # its config.json and generation_config.json
    tokenizer: Path | None
    prompts: tuple[Path, ...]
    assets: tuple[Path, ...]
    expected_tokens: Path | None
    hashes: dict[Path, str]

    def changed(self) -> list[Path]:
        return [path for path, value in self.hashes.items() if sha256_of(path) != value]


def gather(task: Task, cache: Cache) -> Files:
    """The small files first, so that a wrong one is found before the model is downloaded."""

    def each(listed: Iterable[str], hashes: Hashes | None = None, kind: str = "inputs") -> Hashed:
        got = (cache.get(kind, [source], hashes)[0] for source in listed if source)
        return {path: value for files in got for path, value in files.items()}

    listing = next(iter(each([task.hashes])), None)
    hashes = read_json(listing, Hashes, "hashes") if listing else None
    expected, assets = each([task.expected_tokens]), each(task.assets, hashes)
    prompts = [each([source], hashes) for source in task.prompts]
    tokenizer = each({task.model.tokenizer} - {task.model.file}, hashes, "tokenizers")
    parts = cache.get("models", [task.model.file, *task.model.companions], hashes)
    model = {path: value for part in parts for path, value in part.items()}
    weights, beside = digest(sorted(model.values())), [*model, *tokenizer]
    path, precision, made = _model(task, provider_named(task.provider), model, weights, cache)
    found = _first([*tokenizer, *model], "tokenizer.json")
    return Files(
        model=path,
        precision=precision,
        weights=weights,
        facts=tuple(filter(None, (_first(beside, f"{x}config.json") for x in ("", "generation_")))),
        tokenizer=found and found.parent,
        prompts=tuple(x for got in prompts for x in got if len(got) == 1 or x.match("*.json")),
        assets=(*assets, *(x for got in prompts for x in got)),
        expected_tokens=next(iter(expected), None),
        hashes={
            path: value
            for got in (expected, assets, *prompts, tokenizer, made or model)
            for path, value in got.items()
        },
    )


def _first(paths: Iterable[Path], pattern: str) -> Path | None:
    return next((path for path in paths if Path(path.name.lower()).match(pattern)), None)


def _in_format(files: Hashed, name: str) -> Path | None:
    """A local file that was named alone has the rest of its model beside it."""
    folders = dict.fromkeys(path.parent for path in files) if name != "gguf" else {}
    found = _first([*files, *(x for folder in folders for x in folder.iterdir())], _MARKS[name])
    return found if name == "gguf" or not found else found.parent


def _model(
    task: Task, provider: Provider, files: Hashed, weights: str, cache: Cache
) -> tuple[Path | None, str, Hashed]:
    for name in provider.formats:
        if found := _in_format(files, name):
            if task.options.precision and name != "transformers":
                raise SeatrialError(f"{found.name} has its precision; take that option out.")
            return found, "", {}
    target = next((name for name in provider.formats if name in _WRITERS), None)
    if not (target and (source := _in_format(files, "transformers"))):
        marks = dict.fromkeys(_MARKS[name] for name in (*provider.formats, "transformers"))
        raise SeatrialError(
            f"{provider.name} needs {' or '.join(marks)}: {task.model.file} has none."
        )
    if provider.absent_packages():
        return None, "", {}
    writer = import_module(f"{__package__}.{_WRITERS[target]}")
    precision, flavour = writer.settle(task.options)

    def convert(folder: Path) -> None:
        print(f"Converting {task.model.name} to {target}, {precision}", file=sys.stderr, flush=True)
        writer.write(source, precision, flavour, folder)

    made = cache.made([weights, target, precision, flavour], convert)
    return _in_format(made, target), precision, made
