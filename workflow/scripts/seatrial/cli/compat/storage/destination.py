"""Decide where the results of a command in v3.0's form go, and say so."""

import os
from argparse import Namespace
from pathlib import Path

from seatrial.cli.compat.storage.grammar import DEFAULT_RESULTS
from seatrial.cli.compat.storage.log import STATUS, CommandError, log
from seatrial.cli.compat.storage.option import PROGRAM
from seatrial.cli.compat.storage.results_dir import SENTINEL, checked_name, organization_of
from seatrial.core.system.machine import node_name

_INIT = f"{PROGRAM} init ORGANIZATION"
_SUMMARY = (
    *("division", "organization", "systemname", "model", "index_type", "accelerator_type"),
    *("max_accelerators", "num_accelerators", "num_processes", "client_host_memory_in_gb"),
    *("hosts", "mpi_bin", "data_dir", "checkpoint_folder", "params"),
)


def find_tree(options: Namespace) -> None:
    """Set the options' `organization`, if the results folder has been through `init`."""
    root = Path(os.path.abspath(options.results_dir))
    source = options.sources.get("results_dir")
    if source or (options.division and options.results_dir != DEFAULT_RESULTS):
        log.log(STATUS, f"results-dir: {root} (from {source or '--results-dir'})")
    if (root / SENTINEL).exists():
        options.dialect, options.organization = "v3.0", organization_of(root)


def settle(options: Namespace) -> None:
    """The first releases with this form had neither `init` nor --systemname, and flat folders."""
    find_tree(options)
    options.results_dir = root = os.path.abspath(options.results_dir)
    writes = options.command in ("datagen", "run") and not options.what_if
    if options.systemname:
        checked_name(options.systemname, options.sources.get("systemname", "--systemname"))
    if not options.organization:
        advice = f"Run `{_INIT} {'[DIR]' if root == DEFAULT_RESULTS else root}` first"
        if options.systemname and writes:
            raise CommandError(f"The results folder {root} has not been initialized. {advice}.")
        if writes:
            log.warning(
                f"Warning: {root} has not been initialized, so it gets v2.0's folders, which "
                f"`validate` does not take. {advice} for v3.0's."
            )
        elif options.systemname:  # A file in the folder would keep `init` from taking it.
            log.warning(f"Warning: {root} has not been initialized, so nothing is kept. {advice}.")
    elif not options.systemname:
        options.systemname = node_name()
        if writes:
            log.warning(
                f"Warning: the system is called {options.systemname}, after this machine. Name it "
                "with --systemname or MLPSTORAGE_SYSTEMNAME."
            )
    if not options.quiet:
        _summarize(options)


def _summarize(options: Namespace) -> None:
    for name in _SUMMARY:
        if value := vars(options).get(name):
            shown = " ".join(value) if isinstance(value, list | tuple) else value
            source = f" (from {options.sources[name]})" if name in options.sources else ""
            log.info(f"  {name + ':':26}{shown}{source}")
