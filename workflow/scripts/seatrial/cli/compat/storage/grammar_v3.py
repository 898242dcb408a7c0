"""What mlpstorage has added since v2.0: options for the old commands, and new commands."""

from seatrial.cli.compat.storage.grammar import CHECKPOINTING, LAUNCH, SHARED
from seatrial.cli.compat.storage.option import (
    COUNT,
    FILE,
    FOLDER,
    REQUIRED,
    Option,
    Table,
    at_least,
    checked,
    choice,
)
from seatrial.cli.compat.storage.results_dir import DIVISIONS
from seatrial.suites.storage.rules.accelerators import ACCELERATOR_MEMORY_GB
from seatrial.suites.storage.training.workloads import accelerator_name

BENCHMARKS = ("training", "checkpointing", "vectordb")
STATUSES = ("complete", "failed", "incomplete")
NO_OBJECTS = "Seatrial reads and writes files. Mount the store as a file system, and use `file`"
# Commands that Seatrial does not have, each with the reason.
UNSUPPORTED = {
    "kvcache": "Seatrial has no KV cache benchmark",
    "rules-coverage": "it audits mlpstorage's own source. docs/rules.md lists the rules that "
    "Seatrial applies",
    "submit": "Seatrial's results are not official. Use `validate` to check a results folder",
    "status": "use `runs list` to see the runs, and `validate` to see what they lack",
    "config": "edit ~/.config/mlpstorage/config.yaml, which Seatrial reads too",
    "vectordb datasize": "Seatrial has no estimate of an index's size. The vectors alone take "
    "--num-vectors × --dimension × 4 bytes",
}
# Newer flags for v2.0's options.
ALIASES = {
    "what_if": "--dry-run",
    "accelerator_type": "-at",
    "max_accelerators": "--num-accelerators -na",
    "index_type": "--vdb-index",
    "search_width": "--search-ef",
}
# The help of options that mean something else in v3.0's form.
HELP = {
    "model": "in place of the word before the command",
    "index_type": "in place of the word before the command",
    "data_dir": "where the dataset is; default: $MLPSTORAGE_DATA_DIR",
    "results_dir": "default: $MLPSTORAGE_RESULTS_DIR, or else the folder of the last `init`",
    "config_file": "YAML with options; those on the command line win",
}

_PROBES = "Seatrial always probes the hosts, to learn their memory and check the data folder"
_NO_SERIES = "Seatrial takes no samples of the hosts' load"
_COLOR = Option(
    "--color",
    "whether to colour the labels of warnings and errors",
    None,
    choice("setting", ["auto", "always", "never"]),
)
_OUTPUT = (*(x for x in SHARED if x.name in ("verbose", "debug", "stream_log_level")), _COLOR)
_SYSTEM = Option(
    "--systemname -sn",
    "the system under test; default: $MLPSTORAGE_SYSTEMNAME",
    None,
    {"metavar": "NAME"},
)
NEWER_SHARED = (
    _SYSTEM,
    _COLOR,
    Option("--quiet", "leave out the summary of a v3.0 command's settings", False),
    Option("--verify-lockfile", "first check the installed packages against it", None, FILE),
    Option("--skip-fs-separation-gate", "let results be on the file system under test", False),
    Option("--skip-validation", default=False, no_effect=_PROBES),
    Option("--skip-ssh-check", default=False, no_effect=f"{_PROBES}. Under srun it uses no ssh"),
)
_PROTOCOL = (
    Option("--file", "the same as the word `file`, and the default", False),
    Option("--object", more={"nargs": "?", "const": "s3"}, refused=NO_OBJECTS),
)
_TRANSPORT = Option(
    "--mpi-btl",
    "how ranks on one host reach each other: by shared memory (vader) or tcp",
    "auto",
    choice("transport", ["auto", "vader", "tcp"]),
)
SERIES = (
    Option("--timeseries-interval", no_effect=_NO_SERIES),
    Option("--max-timeseries-samples", no_effect=_NO_SERIES),
    Option("--skip-timeseries", f"the default: {_NO_SERIES}", False),
)
_RANKS = (*_PROTOCOL, _TRANSPORT)
_DIRECT = Option("--o-direct", "use O_DIRECT: --params reader.odirect=true", False)
_CHECKPOINTS = (
    *_RANKS,
    Option(
        "--accelerator-type -g",
        "under v3.0's rules, the ranks' accelerators must hold the checkpoint",
        None,
        checked(accelerator_name, ACCELERATOR_MEMORY_GB),
    ),
    Option("--checkpoint-subset", "declare a subset run: llama3-8b on 8 ranks", False),
    _DIRECT,
)


def _refused(flags: str, reason: str) -> tuple[Option, ...]:
    return tuple(Option(flag, more={"nargs": "*"}, refused=reason) for flag in flags.split())


_DATABASE = (
    *_PROTOCOL,
    Option("--vdb-engine", "the only one", None, choice("engine", ["milvus"])),
    Option("--storage-root", "where the server keeps its data, for the metadata"),
    Option("--storage-type", "the kind of that storage, for the metadata"),
    *_refused(
        "--distributed --hosts --npernode --num-processes-per-client --mpi-impl --coordination "
        "--rank-output-dir --ready-timeout --mpi-bin --mpi-btl --mpi-params --oversubscribe",
        "the database's clients run on this machine alone. --num-query-processes sets how many",
    ),
    Option("--allow-run-as-root", "has no effect: it is always allowed", False),
    *_refused("--seed", "the vectors and the queries come from fixed seeds"),
    *_refused("--params", "it changes DLIO's workloads, and this benchmark has none"),
)
_LOADING = (
    Option("--metric-type", "COSINE, L2 or IP; default: COSINE"),
    Option("--max-degree", "of DISKANN; default: 56", None, COUNT),
    Option("--search-list-size", "of DISKANN; default: 100", None, COUNT),
    Option("--M", "of HNSW; default: 64", None, COUNT),
    Option("--ef-construction", "of HNSW; default: 200", None, COUNT),
    Option("--compact", "the default: compact the collection before it is indexed", False),
    Option("--monitor-interval", no_effect="Seatrial waits for the index, and times it"),
    *_refused("--inline-pq", "Seatrial does not build the AISAQ index"),
)
_SEARCHING = (
    Option("--index-type", "the index that the collection must have"),
    Option(
        "--benchmark-mode",
        "timed goes with --runtime, and query_count with --queries; sweep is refused",
        None,
        choice("mode", ["timed", "query_count", "sweep"]),
    ),
    Option("--search-limit", "neighbours to ask for; default: 10", None, COUNT),
    Option("--recall-k", "must equal --search-limit", None, COUNT),
    Option("--vector-dim", no_effect="the queries have the collection's dimension"),
    Option("--gt-collection", no_effect="Seatrial works out the exact neighbours itself"),
    *_refused("--num-query-vectors", "Seatrial chooses the queries that recall is judged by"),
)
NEWER: dict[tuple[str, str], tuple[Option, ...]] = {
    ("training", "datasize"): _RANKS,
    ("training", "datagen"): (
        *_RANKS,
        Option("--o-direct", default=False, no_effect="it does not change the files' content"),
    ),
    ("training", "run"): (
        *_RANKS,
        _DIRECT,
        *SERIES,
        Option(
            "--drop-caches-timeout-seconds",
            no_effect="Seatrial evicts the dataset's own files, and needs no sudo",
        ),
    ),
    ("training", "configview"): (*_RANKS, _DIRECT),
    ("checkpointing", "datasize"): (*_CHECKPOINTS, *LAUNCH),
    ("checkpointing", "run"): (*_CHECKPOINTS, *SERIES),
    ("vectordb", "datagen"): (*_DATABASE, *_LOADING),
    ("vectordb", "run-search"): (*_DATABASE, *_SEARCHING, *SERIES),
    ("reports", "reportgen"): _PROTOCOL,
}

_TREE = (Option("--results-dir -rd", "default: that of the last `init`", None, FOLDER), *_OUTPUT)
_STATUS = Option("--status", "only runs in this state", None, choice("status", STATUSES))
_YES = Option("--yes -y", "do not ask first", False)
_INSTALLED = "Seatrial's lockfile lists every package that is installed"
_LOCKFILE = (Option("--results-dir -rd", no_effect="a lockfile is no result"), *_OUTPUT)
# A program without commands has the one command "".
NEW_COMMANDS: Table = {
    "checkpointing": {
        "configview": (
            "show the parameters that a run would have",
            (*CHECKPOINTING, *LAUNCH, *_CHECKPOINTS, *SHARED, *NEWER_SHARED),
        )
    },
    "init": {
        "": (
            "make a results folder an organization's, and the default for v3.0's commands",
            (
                Option("organization_name", "letters, digits, dots, dashes, underscores", REQUIRED),
                Option("folder", "default: ~/mlpstorage-results", None, FOLDER | {"nargs": "?"}),
                *_OUTPUT,
            ),
        )
    },
    "validate": {
        "": (
            "check a results tree against v3.0's rules",
            (
                Option("submission_dir", "it holds closed/ or open/", REQUIRED, FOLDER),
                Option("--submitters", "only these organizations, separated by commas"),
                Option("--mlperf-version", "of the rules: v3.0"),
                Option("--csv", "where the summary goes", None, FILE),
                Option("--skip-output-file", "write no log for each submission", False),
                Option("--reference-checksum", "of mlpstorage's code"),
                *_OUTPUT,
            ),
        )
    },
    "runs": {
        "list": (
            "list the runs of a v3.0 results folder",
            (
                Option("--mode", "only this division", None, choice("division", DIVISIONS)),
                Option(
                    "--benchmark",
                    "only this one",
                    None,
                    choice("benchmark", [*BENCHMARKS, "kvcache"]),
                ),
                Option("--model", "only this one; for vectordb, ENGINE/INDEX"),
                Option("--systemname -sn", "only this system"),
                _STATUS,
                Option("--json", "as a JSON array", False),
                *_TREE,
            ),
        ),
        "show": ("describe one run", (Option("run_id", "its number", REQUIRED, COUNT), *_TREE)),
        "rm": (
            "move runs that Seatrial made to .mlps/trash",
            (
                Option("run_ids", "their numbers", (), COUNT | {"nargs": "*"}),
                _STATUS,
                Option(
                    "--older-than", "an age such as 12h, 7d or 2w, or a date such as 2026-09-01"
                ),
                Option("--keep-last", "spare the N newest of those selected", None, at_least(0)),
                _YES,
                *_TREE,
            ),
        ),
        "purge": ("delete Seatrial's files from the trash", (_YES, *_TREE)),
        "gc": ("removes nothing: Seatrial keeps no copies of its code", (_YES, *_TREE)),
    },
    "lockfile": {
        "generate": (
            "list the installed packages and their versions",
            (
                Option("--output -o", "default: requirements.txt", "requirements.txt", FILE),
                Option("--all", "write the same to requirements-full.txt too", False),
                Option("--extra", no_effect=_INSTALLED),
                Option("--hashes", default=False, refused="an installed package has no hash"),
                *_refused("--python-version --pyproject", f"{_INSTALLED}, and resolves none"),
                *_LOCKFILE,
            ),
        ),
        "verify": (
            "exit 1 unless the installed packages match a lockfile",
            (
                Option("--lockfile -l", "default: requirements.txt", "requirements.txt", FILE),
                Option("--skip", "a package to leave out", (), {"action": "append"}),
                Option("--allow-missing", "let a listed package be absent", False),
                Option("--strict", "also fail for a package that is not listed", False),
                *_LOCKFILE,
            ),
        ),
    },
    "version": {"": ("print Seatrial's version", _OUTPUT)},
}
