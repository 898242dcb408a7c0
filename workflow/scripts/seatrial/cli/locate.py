"""Find the workflow that the package carries, a campaign's file and its results."""

import argparse
from pathlib import Path

from seatrial.campaign import allocation
from seatrial.campaign.file import load_campaign
from seatrial.campaign.site import Site
from seatrial.core.errors import SeatrialError
from seatrial.core.execution import slurm
from seatrial.core.execution.case_files import refresh_campaign

CAMPAIGN = Path("campaign.yaml")


def pipeline() -> Path:
    """Inside the package in a wheel, and around it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "pipeline" if (package / "pipeline").is_dir() else package.parents[2]


def campaign_file(given: Path | None) -> Path:
    """In a checkout, the default campaign is the one that `make run` runs."""
    for path in [given] if given else [CAMPAIGN, Path("config/config.yaml")]:
        if path.exists():
            return path
    raise SeatrialError(f"There is no {given or CAMPAIGN}. `seatrial init` writes one.")


def results_folder(given: Path | None) -> Path:
    folder = given if given and given.is_dir() else load_campaign([campaign_file(given)], {}).folder
    refresh_campaign(folder)
    return folder


def site_of(path: Path, profile: str | None, changes: dict[str, str] | None = None) -> Site:
    campaign = load_campaign([path], changes or {})
    if profile == "allocation":
        return Site(campaign, on_slurm=False, allocation=allocation.held())
    on_slurm = profile == "slurm" if profile else campaign.cluster.slurm is not None
    site = Site(campaign, on_slurm=on_slurm)
    if on_slurm and not profile and _holds_all(site):  # Its jobs would wait behind this one.
        return Site(campaign, on_slurm=False, allocation=allocation.held())
    return site


def _holds_all(site: Site) -> bool:
    job = slurm.held_job()
    return bool(
        job and {*site.nodes} <= {*job.nodes} and allocation.is_whole(job, site.slurm_nodes)
    )


def add_campaign_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, nargs="?", help="default: campaign.yaml")
    add_profile_argument(parser)


def add_profile_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--profile",
        choices=["local", "slurm", "allocation"],
        help="default: slurm if the campaign has cluster.slurm; local reaches hosts over ssh; "
        "allocation runs inside the SLURM, PBS or LSF job that you hold",
    )
