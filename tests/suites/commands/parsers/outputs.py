"""Outputs in each program's layout, with numbers made up for these tests."""

import json

import pytest

from seatrial.core.errors import SeatrialError
from seatrial.suites.commands.parsers.table import PARSERS
from tests.rigs.site import assert_declared


def parse(name, text):
    parsed = PARSERS[name].parse(text)
    assert_declared(parsed.measurements, PARSERS[name].metrics)
    return parsed


def values(parsed, metric, **conditions):
    return [
        m.value
        for m in parsed.measurements
        if m.metric == metric and conditions.items() <= m.conditions.items()
    ]


def wrong(name, text):
    with pytest.raises(SeatrialError) as raised:
        parse(name, text)
    assert raised.value.defect, raised.value
    assert raised.value.defect.kind == "wrong result"
    return raised.value


def refusal(name, text):
    """The message of an error that blames no hardware."""
    with pytest.raises(SeatrialError) as raised:
        parse(name, text)
    assert raised.value.defect is None, raised.value
    return str(raised.value)


def changed(text, old, new):
    assert old in text
    return text.replace(old, new, 1)


# HPL

HPL_ROW = "WR11C2R4       60000   192     2     4             120.00             1.2000e+03"


def solve(row=HPL_ROW, residual="0.0031200 ...... PASSED"):
    return (
        "T/V                N    NB     P     Q               Time                 Gflops\n"
        f"{'-' * 80}\n{row}\nHPL_pdgesv() start time Mon Mar  2 10:00:00 2026\n\n"
        f"||Ax-b||_oo/(eps*(||A||_oo*||x||_oo+||b||_oo)*N)=        {residual}\n"
    )


def hpl(*solves):
    return f"""\
HPLinpack 2.3  --  High-Performance Linpack benchmark  --   December 2, 2018
      ||Ax-b||_oo / ( eps * ( || x ||_oo * || A ||_oo + || b ||_oo ) * N )
{"".join(solves)}
Finished {len(solves):6} tests with the following results:
         {len(solves):6} tests completed and passed residual checks,
              0 tests completed and failed residual checks,
              0 tests skipped because of illegal input values.

End of Tests.
"""


HPL = hpl(solve())
HPCC = f"""\
This is the DARPA/DOE HPC Challenge Benchmark version 1.5.0 October 2012
Found 3 errors in 65536 locations (passed).
WALL   500   500  80  80   2   4     0.01 PASSED    1.500  0.00
Finished    5 tests, with the following results:
    0 tests completed and failed residual checks.
Node(s) with error 0
Solution Validates: avg error less than 1.000000e-13 on all three arrays
Begin of HPL section.
{HPL}
Success=1
CommWorldProcs=12
MPIFFT_Gflops=2.5
End of HPC Challenge tests.
"""

# IOR

IOR = """\
IOR-4.0.0: MPI Coordinated Test of Parallel I/O
Command line        : ior -F -C -e -t 1m -b 16g -i 2
access    bw(MiB/s)  IOPS       Latency(s)  block(KiB) xfer(KiB)  open(s)    wr/rd(s)   iter
write     4200       4200       0.001       16777216   1024.00    0.01       31.2       0
read      8100       8100       0.001       16777216   1024.00    0.01       16.2       0

Summary of all tests:
Operation   Max(MiB)   Min(MiB)  Mean(MiB)     StdDev   Max(OPs)   Min(OPs)  Mean(OPs)     StdDev \
   Mean(s) Stonewall(s) Stonewall(MiB) Test# #Tasks tPN reps fPP reord reordoff reordrand seed \
segcnt   blksiz    xsize aggs(MiB)   API RefNum
write        4200.00    3992.00    4096.00     104.00    4200.00    3992.00    4096.00     104.00 \
  32.02000         NA            NA     0      8   4    2   1     1        1         0    0 \
     1 17179869184  1048576  131072.0 POSIX      0
read         8100.00    7900.00    8000.00     100.00    8100.00    7900.00    8000.00     100.00 \
  16.39000         NA            NA     0      8   4    2   1     1        1         0    0 \
     1 17179869184  1048576  131072.0 POSIX      0
Finished            : Mon Mar  2 10:01:37 2026
"""
IOR_3_0 = """\
Command line used: ior -w -F -t 1m -b 16g
Summary of all tests:
Operation   Max(MiB)   Min(MiB)  Mean(MiB)     StdDev    Mean(s) Test# #Tasks tPN reps fPP reord \
reordoff reordrand seed segcnt blksiz xsize aggsize API RefNum
write        4096.00    4096.00    4096.00       0.00   32.00000 0 8 4 1 1 0 1 0 0 1 17179869184 \
1048576 137438953472 POSIX 0

Finished: Mon Mar  2 10:01:37 2026
"""
IOR_JSON = json.dumps(
    {
        "Version": "4.0.0",
        "Command line": "ior -F -C -e -t 1m -b 16g -i 2 -O summaryFormat=JSON",
        "tests": [{"Parameters": {"dryRun": 0}, "Results": [[{"access": "write"}]]}],
        "summary": [
            {"operation": operation, "API": "POSIX", "TestID": 0, "segmentCount": 1}
            | {"blockSize": 2**34, "transferSize": 2**20, "numTasks": 8, "tasksPerNode": 4}
            | {"filePerProc": 1, "reorderTasks": 1, "reorderTasksRandom": 0, "MeanTime": seconds}
            | {"bwMaxMIB": 2 * mean - least, "bwMinMIB": least, "bwMeanMIB": mean, "OPsMean": mean}
            for operation, least, mean, seconds in (
                ("write", 3992, 4096, 32.02),
                ("read", 7900, 8000, 16.39),
            )
        ],
    },
    indent=2,
)

# mdtest

MDTEST = """\
-- started at 03/02/2026 10:00:00 --

mdtest-4.0.0 was launched with 16 total task(s) on 2 node(s)
Command line used: mdtest '-n' '50000' '-i' '3' '-P'
WARNING: Read bytes is 0, thus, a read test will actually just open/close
16 tasks, 800000 files/directories

SUMMARY rate: (of 3 iterations)
   Operation                     Max            Min           Mean        Std Dev
   ---------                     ---            ---           ----        -------
   Directory creation          21000.000      19000.000      20000.000       1000.000
   File creation               42000.000      38000.000      40000.000       2000.000
   File read                       0.000          0.000          0.000          0.000
   Tree creation                 900.000        700.000        800.000        100.000

SUMMARY time: (of 3 iterations)
   Operation                     Max            Min           Mean        Std Dev
   File creation                  21.053         19.048         20.033          1.003
-- finished at 03/02/2026 10:03:00 --
"""

# nccl-tests

NCCL_COLUMNS = "size count type redop root  time algbw busbw #wrong  time algbw busbw #wrong"
NCCL_SMALL = (
    "      1024         256  float  sum  -1    20.48    0.05    0.07  0   20.1   0.05   0.08  0"
)
NCCL_LARGE = (
    "8589934592  2147483648  float  sum  -1    28633  300.00  450.00  0  28443 302.00 453.00  0"
)


def nccl(*rows, columns=NCCL_COLUMNS):
    table = "\n".join(rows)
    return f"""\
# nThread 1 nGpus 2 minBytes 1024 maxBytes 8589934592 step: 2(factor) validation: 1 graph: 0
# Using devices
#  Rank  0 Group  0 Pid    401 on      7gpu1 device  0 [0000:18:00] NVIDIA H100
#  Rank  1 Group  0 Pid    401 on      7gpu1 device  1 [0000:2a:00] NVIDIA H100
#  Rank  2 Group  0 Pid    401 on      7gpu2 device  0 [0000:18:00] NVIDIA H100
#  Rank  3 Group  0 Pid    401 on      7gpu2 device  1 [0000:2a:00] NVIDIA H100
#                                   out-of-place                       in-place
#       {columns}
{table}
# Out of bounds values : 0 OK
# Avg bus bandwidth    : 225.788
#
"""


NCCL = nccl(NCCL_SMALL, NCCL_LARGE)
NCCL_JSON = json.dumps(
    {
        "env": ["TOKEN=private"],
        "nccl_version": 22803,
        "config": {"nthreads": 1, "ngpus": 2, "devices": [{"rank": 0}, {"rank": 2}]},
        "results": [
            {"size": size, "count": size // 4, "type": "float", "redop": "sum", "root": "    -1"}
            | {
                key: {"time": time, "alg_bw": algorithm, "bus_bw": bus, "nwrong": 0.0}
                for key, (time, algorithm, bus) in (("out_of_place", out), ("in_place", inside))
            }
            for size, out, inside in (
                (1024, (20.48, 0.05, 0.07), (20.1, 0.05, 0.08)),
                (2**33, (28633, 300, 450), (28443, 302, 453)),
            )
        ],
        "out_of_bounds": {"count": 0, "okay": "true"},
        "errors": [""],
    },
    separators=(",", ":"),
)

# nvbandwidth

_TWO_WAY = "device_to_device_bidirectional_memcpy_read_ce"
NVBANDWIDTH = f"""\
nvbandwidth Version: v0.8
Device 0: NVIDIA H100 (00000000:18:00)
Device 1: NVIDIA H100 (00000000:2a:00)

Running host_to_device_memcpy_ce.
memcpy CE CPU(row) -> GPU(column) bandwidth (GB/s)
           0         1
 0     55.25     27.50

SUM host_to_device_memcpy_ce 82.75

Running {_TWO_WAY}.
memcpy CE GPU(row) <-> GPU(column) Read1 bandwidth (GB/s)
           0         1
 0       N/A    370.00
 1    360.00       N/A

SUM {_TWO_WAY}_read1 730.00

memcpy CE GPU(row) <-> GPU(column) Read2 bandwidth (GB/s)
           0         1
 0       N/A    371.00
 1    362.00       N/A

SUM {_TWO_WAY}_read2 733.00

memcpy CE GPU(row) <-> GPU(column) Total bandwidth (GB/s)
           0         1
 0       N/A    741.00
 1    722.00       N/A

SUM {_TWO_WAY}_total 1463.00

Running host_device_latency_sm.
memory latency SM CPU(row) <-> GPU(column) (ns)
           0         1
 0    610.00    640.50

SUM host_device_latency_sm 1250.50

NOTE: The reported results may not reflect the full capabilities of the platform.
"""
_THREE = [["N/A", "370"], ["360", "N/A"], ["N/A", "371"], ["362", "N/A"]]
_THREE += [["N/A", "741"], ["722", "N/A"]]
NVBANDWIDTH_JSON = json.dumps(
    {
        "nvbandwidth": {
            "testcases": [
                {"name": name, "status": "Passed", "sum": total}
                | {"bandwidth_description": description, "bandwidth_matrix": rows}
                for name, description, rows, total in (
                    ("host_to_device_memcpy_ce", "bandwidth (GB/s)", [["55.25", "27.5"]], 82.75),
                    (_TWO_WAY, "GPU(column) Total bandwidth (GB/s)", _THREE, 1463),
                    ("host_device_latency_sm", "latency (ns)", [["610", "640.5"]], 1250.5),
                )
            ]
        }
    },
    indent="\t",
)

# dcgmi diag


def dcgm(*rows):
    """Rows are pairs of cells. A long second cell is cut into several rows, as dcgmi does."""
    border = f"+{'-' * 27}+{'-' * 48}+"

    def cells(name, text):
        for start in range(0, len(text), 45):
            yield f"| {'' if start else name:25} | {text[start : start + 45]:46} |"

    lines = ["Successfully ran diagnostic for group.", border, *cells("Diagnostic", "Result")]
    lines += [f"+{'=' * 27}+{'=' * 48}+", f"|-----  Metadata  ----------+{'-' * 48}|"]
    lines += [
        *cells("Driver Version Detected", "570.1"),
        f"|-----  Deployment  --------+{'-' * 48}|",
    ]
    lines += [line for row in rows for line in cells(*row)]
    return "\n".join([*lines, border, ""])


def dcgm_json(*tests, title="DCGM Diagnostic"):
    return json.dumps({title: {"test_categories": [{"tests": tests}]}}, indent="\t")


DCGM_3 = dcgm(("Denylist", "Pass"), ("GPU Memory", "Pass - All"), ("Diagnostic", "Pass - All"))
DCGM_4 = dcgm(
    ("software", "Pass"),
    ("", "GPU0: Pass"),
    ("memory", "Pass"),
    ("", "GPU0: Pass"),
    ("Info: GPU0", "Allocated 83000000000 bytes (98.4%), which takes two rows to say"),
)
DCGM_JSON = dcgm_json(
    {
        "name": "memory",
        "results": [{"entity_group": "GPU", "entity_id": 0, "status": "Pass"}],
        "test_summary": {"status": "Pass"},
    }
)
