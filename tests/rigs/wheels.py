"""Tiny wheels in a folder that pip takes for an index, and a tiny project's build backend."""

import shutil
import tempfile
import zipfile
from pathlib import Path


def write(index, name, version, requires=(), *, tag="any", files=None):
    (folder := Path(index, name.replace("_", "-"))).mkdir(parents=True, exist_ok=True)
    about = f"{name}-{version}.dist-info"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    files = {key.replace("{about}", about): text for key, text in (files or {}).items()} | {
        f"{about}/METADATA": "\n".join([*fields, *(f"Requires-Dist: {x}" for x in requires), ""]),
        f"{about}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-{tag}\n",
    }
    files[f"{about}/RECORD"] = "".join(f"{x},,\n" for x in [*files, f"{about}/RECORD"])
    with zipfile.ZipFile(path := folder / f"{name}-{version}-py3-none-{tag}.whl", "w") as wheel:
        for member, content in files.items():
            wheel.writestr(member, content)
    links = (f'<a href="{x.name}">{x.name}</a>' for x in folder.glob("*.whl"))
    (folder / "index.html").write_text(f"<!DOCTYPE html>{''.join(links)}")
    return path


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    files = {
        "_seatrial.pth": str(Path.cwd() / "workflow/scripts"),
        "{about}/entry_points.txt": "[console_scripts]\nseatrial = seatrial:main\n",
    }
    with tempfile.TemporaryDirectory() as scratch:
        wheel = write(scratch, "seatrial", "1", ["native", "torch>=2"], files=files)
        shutil.copy(wheel, wheel_directory)
    return wheel.name


build_editable = build_wheel
