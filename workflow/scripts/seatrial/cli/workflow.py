"""`seatrial init` and `run`: the workflow that the package carries, from any folder."""

import argparse
import os
import shutil
import sys
from pathlib import Path

from seatrial.campaign.file import load_campaign
from seatrial.campaign.site import Site
from seatrial.core.errors import SeatrialError

CAMPAIGN = Path("campaign.yaml")
_EXAMPLES = {"smoke": "config.yaml", "cluster": "gpu-cluster.yaml"}


def _pipeline() -> Path:
    """Inside the package in a wheel, and around it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "pipeline" if (package / "pipeline").is_dir() else package.parents[2]


def init(folder: Path, example: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / CAMPAIGN
    try:
        with (_pipeline() / "config" / _EXAMPLES[example]).open() as source, path.open("x") as copy:
            shutil.copyfileobj(source, copy)
    except FileExistsError:
        raise SeatrialError(f"{path} exists already, and was left as it is.") from None
    print(f"Wrote {path}. Edit it, and in its folder run: seatrial plan, then seatrial run")


def campaign_file(given: Path | None) -> Path:
    """In a checkout, the default campaign is the one that `make run` runs."""
    for path in [given] if given else [CAMPAIGN, Path("config/config.yaml")]:
        if path.exists():
            return path
    raise SeatrialError(f"There is no {given or CAMPAIGN}. `seatrial init` writes one.")


def results_folder(given: Path | None) -> Path:
    if given and given.is_dir():
        return given
    return load_campaign([campaign_file(given)], {}).folder


def site_of(path: Path, profile: str | None, changes: dict[str, str] | None = None) -> Site:
    campaign = load_campaign([path], changes or {})
    on_slurm = profile == "slurm" if profile else campaign.cluster.slurm is not None
    return Site(campaign, on_slurm=on_slurm)


def _with_config(words: list[str], changes: dict[str, str]) -> list[str]:
    """Snakemake heeds only the last --config, and takes an untagged 2025_01 for a number."""
    parser = argparse.ArgumentParser("seatrial run", add_help=False, allow_abbrev=False)
    parser.add_argument("--config", "-C", nargs="*", default=[])
    given, rest = parser.parse_known_args(words)
    return [*rest, "--config", *given.config, *(f"{key}=!!str {x}" for key, x in changes.items())]


def run(
    given: Path | None, profile: str | None, more: list[str], only: str | None, name: str | None
) -> None:
    """Become Snakemake, so that a signal reaches the driver itself."""
    if not (path := campaign_file(given)).is_file():
        raise SeatrialError(f"{path} is no plain file. Snakemake has to read the campaign too.")
    own = load_campaign([path], {}).campaign
    if only is not None and (name := name or f"{own[:90]}-again") == own:
        raise SeatrialError("With --only, --as needs another name than the campaign's own.")
    changes = {key: x for key, x in (("only", only), ("campaign", name)) if x is not None}
    profile = "slurm" if site_of(path, profile, changes).transport == "slurm" else "local"
    if changes:
        more = _with_config(more, changes)
    command = [sys.executable, "-P", "-m", "snakemake", *more, "--configfile", str(path.absolute())]
    command += ["--snakefile", str(_pipeline() / "Snakefile")]
    os.execv(sys.executable, [*command, "--profile", str(_pipeline() / "profiles" / profile)])
