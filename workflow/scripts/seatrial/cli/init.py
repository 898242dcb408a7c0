"""`seatrial init`: write an example campaign, or one from SuperBench's configuration."""

import argparse
from pathlib import Path

from seatrial.campaign.superbench import inventory
from seatrial.campaign.superbench.convert import Conversion, convert
from seatrial.campaign.superbench.file import as_names, read_configuration
from seatrial.cli.locate import CAMPAIGN, pipeline
from seatrial.cli.main import parser_for
from seatrial.core.errors import SeatrialError, concerning

_EXAMPLES = {"smoke": "config.yaml", "cluster": "gpu-cluster.yaml"}


def main(words: list[str]) -> None:
    arguments = (parser := _parser()).parse_args(words)
    if source := arguments.from_superbench:
        conversion = _converted(arguments)
        text, lines = conversion.text(source.name), conversion.differences()
        if "cluster" not in conversion.campaign:
            lines.append("Without -l or -f, the campaign measures the machine that runs it.")
    elif any(x is not None for x in (arguments.host_list, arguments.host_file, arguments.enable)):
        parser.error("-l, -f and --enable go with --from-superbench")
    else:
        example = pipeline() / "config" / _EXAMPLES[arguments.example or "smoke"]
        text, lines = example.read_text(encoding="utf-8"), []
    arguments.folder.mkdir(parents=True, exist_ok=True)
    path = arguments.folder / CAMPAIGN
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise SeatrialError(f"{path} exists already, and was left as it is.") from None
    lines.append(f"Wrote {path}. Edit it, and in its folder run: seatrial plan, then seatrial run")
    print("\n".join(lines))


def _converted(arguments: argparse.Namespace) -> Conversion:
    file, hosts = read_configuration(arguments.from_superbench), inventory.Inventory()
    if arguments.host_list is not None:
        with concerning("-l"):
            hosts = inventory.from_list(arguments.host_list)
    elif arguments.host_file:
        with concerning("-f"):
            hosts = inventory.from_file(arguments.host_file)
    with concerning(str(arguments.from_superbench)):
        return convert(file, hosts, as_names(arguments.enable))


def _parser() -> argparse.ArgumentParser:
    parser = parser_for("init")
    parser.add_argument("folder", type=Path, nargs="?", default=Path(), metavar="DIR")
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--example",
        choices=list(_EXAMPLES),
        help="minutes on this machine (the default), or 64 GPU nodes under SLURM",
    )
    add(
        "--from-superbench",
        type=Path,
        metavar="FILE",
        help="what Seatrial has of this configuration; the rest is listed",
    )
    group = parser.add_argument_group("with --from-superbench")
    add = group.add_mutually_exclusive_group().add_argument
    add("-l", "--host-list", metavar="HOSTS", help="as in gpu01,gpu02 or gpu[01-64]")
    add("-f", "--host-file", type=Path, metavar="FILE", help="an Ansible inventory")
    group.add_argument(
        "--enable", action="append", metavar="NAMES", help="in place of those that the file enables"
    )
    return parser
