"""The commands and options of mlpstorage v2.0, and the few that Seatrial adds."""

import os
import tempfile
from dataclasses import replace

from seatrial.cli.compat.storage.log import LEVELS
from seatrial.cli.compat.storage.option import (
    COUNT,
    FILE,
    FOLDER,
    MEMORY,
    REQUIRED,
    Option,
    Table,
    at_least,
    checked,
    choice,
)
from seatrial.core.execution.containers import RUNTIMES
from seatrial.suites.storage.checkpoint.models import LLAMAS
from seatrial.suites.storage.training.workloads import (
    ACCELERATORS,
    MODELS,
    accelerator_name,
    model_name,
)
from seatrial.suites.vectordb.indexes import INDEXES
from seatrial.suites.vectordb.settings import DISTRIBUTIONS


def _launcher(text: str) -> str:
    if "/" not in text and text.lower() not in ("mpirun", "mpiexec", "srun"):
        raise ValueError(
            f"{text} is not supported. Give mpirun, mpiexec or srun, or the path of a launcher of "
            "Open MPI, MPICH, Intel MPI or PALS"
        )
    return text if "/" in text else text.lower()


def _checkpoints(text: str) -> int:
    """v2.0's guidelines leave a phase out with -1."""
    return 0 if text == "-1" else int(at_least(0)["type"](text))


_PHASE = {"type": _checkpoints, "metavar": "N"}
DEFAULT_RESULTS = os.path.join(tempfile.gettempdir(), "mlperf_storage_results")
SHARED = (
    Option("--results-dir -rd -r", "where results go", DEFAULT_RESULTS, FOLDER),
    Option("--loops", "how often to run", 1, COUNT),
    Option("--config-file -c", "YAML with options that override the command line", None, FILE),
    Option("--open", "the default: show the division, and run whichever it is", False),
    Option("--closed", "exit 1 unless the run is CLOSED; before it starts, if possible", False),
    Option("--allow-invalid-params -aip", "let an INVALID run pass --closed", False),
    Option("--what-if", "show what would run, and run nothing", False),
    Option("--verbose", "also show every check and rule", False),
    Option("--debug", "also show the spec", False),
    Option("--stream-log-level", f"one of {', '.join(LEVELS)}", "info", choice("level", LEVELS)),
)
_PARAMS = (
    Option(
        "--params --param -p",
        "changes to the workload; may be repeated",
        (),
        {"nargs": "+", "action": "extend", "metavar": "KEY=VALUE"},
    ),
    Option("--dlio-bin-path -dp", no_effect="Seatrial has an engine of its own"),
)
_HOSTS = Option(
    "--hosts -s",
    "separated by spaces or commas, each with an optional :SLOTS",
    ("127.0.0.1",),
    {"nargs": "+", "action": "extend", "metavar": "HOST"},
)
LAUNCH = (
    Option(
        "--exec-type -et",
        "any type but mpi runs the ranks in a container",
        "mpi",
        choice("type", ["mpi", *RUNTIMES]),
    ),
    Option(
        "--mpi-bin",
        "mpirun or mpiexec on PATH, a launcher's path, or srun; default: the mpich wheel's",
        None,
        checked(_launcher) | {"metavar": "LAUNCHER"},
    ),
    Option(
        "--mpi-params",
        "more flags for the launcher, in quotes; may be repeated",
        (),
        {"action": "append", "metavar": "FLAGS"},
    ),
    Option("--oversubscribe", "allow more ranks than the hosts' slots", False),
    Option("--allow-run-as-root", "has no effect: it is always allowed", False),
    Option("--ssh-username -u", "the user on the other hosts"),
    Option(
        "--container-image",
        "a name, or a file or folder for apptainer; default: localhost/seatrial",
    ),
    Option("--container-python", "the Python in the image; default: python3"),
    Option("--container-flags", "more flags for the runtime, as --container-flags='...'"),
)
_MEMORY = Option("--client-host-memory-in-gb -cm", "each host's memory, in GiB", REQUIRED, MEMORY)
_DATA = Option("--data-dir -dd", "where the dataset is; default: ./data", None, FOLDER)
_MODEL = Option("--model -m", "the workload", REQUIRED, checked(model_name, MODELS))
_TYPE = Option(
    "--accelerator-type -g",
    f"{', '.join(ACCELERATORS)}, h200 and its like, or a name of your own with "
    "--params train.computation_time=SECONDS",
    REQUIRED,
    checked(accelerator_name),
)
_ACCELERATORS = Option("--num-accelerators -na", "how many to emulate", REQUIRED, COUNT)
_PROCESSES = Option("--num-processes -np", "ranks, over all hosts", REQUIRED, COUNT)
_CLIENTS = (
    Option("--num-client-hosts -nc", "default: the number of --hosts", None, COUNT),
    Option("--checkpoint-folder -cf", "for unet3d; default: in the data folder", None, FOLDER),
)
_TRAINING = (_MODEL, _HOSTS, _DATA, *_PARAMS, *LAUNCH)
_UNLESS_GIVEN = [replace(option, default=None) for option in (_MODEL, _TYPE, _MEMORY)]
CHECKPOINTING = (
    Option("--model -m", "the model", REQUIRED, choice("model", LLAMAS)),
    _PROCESSES,
    _MEMORY,
    _HOSTS,
    Option("--num-checkpoints-write -ncw", "0 or -1 only reads; default: 10", None, _PHASE),
    Option("--num-checkpoints-read -ncr", "0 or -1 only writes; default: 10", None, _PHASE),
    Option("--checkpoint-folder -cf", "checkpoints go to DIR/<model>", None, FOLDER),
    *_PARAMS,
)


_MILVUS = (
    Option(
        "--host -s", "of a Milvus server; with neither this nor --port, Milvus Lite is embedded"
    ),
    Option("--port -p", "default: 19530", None, COUNT),
    Option("--config", "default, 10m, or a file in their format; explicit flags override it"),
    Option("--collection", "default: the config's"),
    Option("--data-dir -dd", "for an embedded database; default: ./data", None, FOLDER),
)
_VECTORS = (
    Option("--dimension", "default: 1536", None, COUNT),
    Option("--num-vectors", "default: 1000000", None, COUNT),
    Option("--num-shards", "default: 1", None, COUNT),
    Option("--vector-dtype", "FLOAT_VECTOR"),
    Option("--distribution", "default: uniform", None, choice("distribution", DISTRIBUTIONS)),
    Option("--batch-size", "vectors in each insert; default: 1000", None, COUNT),
    Option("--chunk-size", "the most to generate at a time; default: 10000", None, COUNT),
    Option("--index-type", f"{', '.join(INDEXES)}; default: DISKANN on a server, HNSW embedded"),
    Option("--force", "drop the collection if it exists, whoever made it", False),
)
_SEARCHES = (
    Option("--num-query-processes", "default: 1", None, COUNT),
    Option("--batch-size", "queries in each request; default: 1", None, COUNT),
    Option("--search-width", "ef, search_list or nprobe; default: 200, or 16 lists", None, COUNT),
    Option("--report-count", "batches between lines of progress", 100, COUNT),
    Option("--runtime", "in seconds; default: 60", None, COUNT),
    Option("--queries", "a total number, instead of --runtime", None, COUNT),
)


COMMANDS: Table = {
    "training": {
        "datasize": (
            "how large a dataset the rules ask for",
            (
                Option("--max-accelerators -ma", "the largest count to be run", REQUIRED, COUNT),
                _TYPE,
                _MEMORY,
                *_CLIENTS,
                *_TRAINING,
            ),
        ),
        "datagen": ("generate a dataset", (_PROCESSES, *_TRAINING)),
        "run": (
            "feed emulated accelerators",
            (_ACCELERATORS, _TYPE, _MEMORY, *_CLIENTS, *_TRAINING),
        ),
        "configview": (
            "show the parameters that a run would have",
            (_ACCELERATORS, *_UNLESS_GIVEN, *_CLIENTS, *_TRAINING[1:]),
        ),
    },
    "checkpointing": {
        "datasize": ("the size of a checkpoint", CHECKPOINTING),
        "run": ("write checkpoints, and read them back", (*CHECKPOINTING, *LAUNCH)),
    },
    "vectordb": {
        "datagen": ("load generated vectors into Milvus, and index them", (*_MILVUS, *_VECTORS)),
        "run-search": ("search them, and judge the answers", (*_MILVUS, *_SEARCHES)),
    },
    "reports": {
        "reportgen": (
            "judge the runs in a results folder, and write results.json and results.csv",
            (Option("--output-dir", "default: the results folder", None, FOLDER),),
        ),
    },
    "history": {
        "show": (
            "list earlier commands",
            (
                Option("--limit -n", "only the last N", None, COUNT),
                Option("--id -i", "only this one", None, COUNT),
            ),
        ),
        "rerun": ("run a command again", (Option("rerun_id", "its number", REQUIRED, COUNT),)),
    },
}
