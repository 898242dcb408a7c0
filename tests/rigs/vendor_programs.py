"""Stand-ins for dcgmi, nvbandwidth and nccl-tests, which refuse what the real ones do not take.

`install` copies this file under each program's name. Their numbers are made up. The file `fault`
beside them holds a word that makes them go wrong.
"""

import argparse
import os
import socket
import sys
from pathlib import Path

_BORDER = f"+{'-' * 27}+{'-' * 48}+"
_LEVELS = {
    "1": [],
    "2": ["memory", "pcie"],
    "3": ["memory", "diagnostic", "nvbandwidth", "nccl_tests", "pcie", "targeted_power"],
}
_HOST_TESTS = ("host_to_device", "device_to_host", "host_to_all", "all_to_host")
_PEER_TESTS = ("memcpy_read", "memcpy_write", "bidirectional_memcpy_read")


def install(folder, gpus=8):
    folder.mkdir(exist_ok=True)
    (folder / "gpus").write_text(str(gpus))
    (folder / "fault").write_text("")
    for name in ("dcgmi", "nvbandwidth", "all_reduce_perf"):
        (folder / name).write_text(f"#!{sys.executable} -SI\n{Path(__file__).read_text()}")
        (folder / name).chmod(0o755)
    return folder


def _dcgmi(parser, gpus, fault):
    parser.add_argument("subsystem", choices=["diag"])
    parser.add_argument("-r", "--run", required=True, choices=_LEVELS)
    level = parser.parse_args().run
    if fault == "no-engine":
        print("Error: unable to establish a connection to the specified host: localhost")
        print("Error: Unable to connect to host engine. Host engine connection invalid.")
        return 235
    rows = []
    for test in ("software", *_LEVELS[level]):
        is_skipped = test == "nccl_tests" or (test, fault) == ("pcie", "skip")
        fails = (test, fault) == ("memory", "memory")
        status = "Skip" if is_skipped else "Pass"
        rows.append((test, "Fail" if fails else status))
        for gpu in range(gpus):
            rows.append(("", f"GPU{gpu}: {'Fail' if fails and gpu == 5 else status}"))
            if fails and gpu == 5:
                rows.append(("Warning: GPU5", "A memory mismatch was detected on GPU 5"))
    print(f"Successfully ran diagnostic for group.\n{_BORDER}\n+{'=' * 27}+{'=' * 48}+")
    print(f"|-----  Deployment  --------+{'-' * 48}|")
    print(*(f"| {name:25} | {text:46} |" for name, text in rows), _BORDER, sep="\n")
    return 205 if fault == "memory" else 0


def _nvbandwidth(parser, gpus, fault):
    tests = [f"{x}_memcpy_ce" for x in _HOST_TESTS]
    tests += [f"device_to_device_{x}_ce" for x in _PEER_TESTS]
    parser.add_argument("-b", "--bufferSize", type=int)
    parser.add_argument("-t", "--testcase", nargs="+", choices=tests, required=True)
    print("nvbandwidth Version: v0.8")
    for test in parser.parse_args().testcase:
        rows = [["50.00"] * gpus]
        if "host" not in test:
            rows = [["N/A" if i == j else "370.00" for j in range(gpus)] for i in range(gpus)]
        if "host" not in test and gpus == 1:
            print("Waived: ")
            continue
        print(f"Running {test}.")
        for ending in ("_read1", "_read2", "_total") if "bidirectional" in test else ("",):
            print(*range(gpus))
            print(*(f" {i} {' '.join(row)}" for i, row in enumerate(rows)), sep="\n")
            total = sum(float(cell) for row in rows for cell in row if cell != "N/A")
            print(f"SUM {test}{ending} {total:.2f}")
    print("NOTE: The reported results may not reflect the full capabilities of the platform.")
    return 0


def _all_reduce_perf(parser, gpus, fault):
    for letter in "befwncg":
        parser.add_argument(f"-{letter}", type=int, required=True)
    asked, rank, ranks = parser.parse_args(), 0, 1
    if asked.g > gpus:
        print(f"Invalid number of GPUs: {asked.g} requested but only {gpus} were found.")
        return 5
    if "PMI_RANK" in os.environ:
        rank, ranks = int(os.environ["PMI_RANK"]), int(os.environ["PMI_SIZE"])
    elif {"SLURM_NODELIST", "SLURM_STEP_ID"} <= {*os.environ}:
        print("The application appears to have been direct launched using srun")  # as Open MPI 4
        return 1
    lines = [f"# nThread 1 nGpus {asked.g} minBytes {asked.b} maxBytes {asked.e}"]
    host = socket.gethostname()
    lines += [f"#  Rank {x} Group 0 Pid 1 on {host} device 0" for x in range(ranks * asked.g)]
    lines.append("# size count type redop root time algbw busbw #wrong time algbw busbw #wrong")
    size, rate = asked.b, os.environ.get("NCCL_STAND_IN_RATE", "450.00")
    while size <= asked.e:
        lines.append(f"{size} {size // 4} float sum -1" + f" 20.5 250.00 {rate} 0" * 2)
        size *= asked.f
    if rank == 0:
        print(*lines, "# Out of bounds values : 0 OK", sep="\n")
    return 0


if __name__ == "__main__":
    own = Path(sys.argv[0])
    count, word = int(own.with_name("gpus").read_text()), own.with_name("fault").read_text()
    sys.exit(globals()[f"_{own.name}"](argparse.ArgumentParser(allow_abbrev=False), count, word))
