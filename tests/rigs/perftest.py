"""A strict stand-in for perftest's bandwidth programs. Its flags and messages are perftest's.

`install` makes the programs. They read the planted /sys, and take their behaviour from the JSON in
the variable PERFTEST: `builds` (cuda, rocm, dmabuf), `efa_verbs`, `gpus` (the visible ones, in the
runtime's order), `is_exclusive`, and by adapter `broken`, `hung`, `gpu_gbps` and `unregistered` (a
list of ways).
"""

import getopt
import json
import os
import socket
import sys
import time

PROGRAMS = ("ib_write_bw", "ib_read_bw", "ib_send_bw")
EFA_SEND_BYTES = 8928


def install(folder):
    (folder := folder / "perftest").mkdir()
    with open(__file__) as source:
        text = f"#!{sys.executable} -SI\n{source.read()}"
    for name in PROGRAMS:
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    return folder


def _read(adapter, name):
    with open(f"/sys/class/infiniband/{adapter}/{name}") as file:
        return file.read().strip()


def _gpu_options(builds):
    options = ["use_cuda=", "use_cuda_bus_id="] if "cuda" in builds else []
    options += ["use_rocm="] if "rocm" in builds else []
    if "dmabuf" in builds:
        options += [f"use_{kind}_dmabuf" for kind in ("cuda", "rocm") if kind in builds]
    return options


def _take_gpu(flags, asked, adapter, verb):
    """Whether the buffers are a GPU's."""
    names = [name for name in flags if name.startswith("--use_")]
    if not names:
        return False
    if "dmabuf" in names[0]:
        sys.exit("CUDA DMA-BUF cannot be used without CUDA")
    if "--use_rocm" in flags:
        bus = int(asked["gpus"][int(flags["--use_rocm"])].split(":")[1], 16)
        print(f"Using ROCm Device with ID: 0, Name: x, PCI Bus ID: {bus:#x}, GCN Arch: gfx942")
    elif flags["--use_cuda_bus_id"] not in asked["gpus"]:
        sys.exit("cuDeviceGetByPCIBusId failed with error: 101; Failed to get PCI Bus ID")
    if asked.get("is_exclusive"):  # The server has the GPU's only context.
        sys.exit("cuCtxCreate_v2() error=46\nCouldn't init GPU context: 1")
    if ("dma-buf" if names[1:] else "peer memory") in asked.get("unregistered", {}).get(
        adapter, ()
    ):
        sys.exit("Couldn't allocate MR with error=14\nfailed to create mr")
    if verb == "send" and os.environ.get("MLX5_SCATTER_TO_CQE") != "0":
        sys.exit("Segmentation fault")
    return True


def _sizes(flags, asked, adapter, verb):
    sizes = [2**power for power in range(1, 24)] if "-a" in flags else [int(flags["--size"])]
    is_efa = _read(adapter, "device/vendor") == "0x1d0f"
    if is_efa != (flags.get("-c") == "SRD"):
        sys.exit("Unable to create QP.")
    if is_efa and verb not in asked.get("efa_verbs", ["write", "read", "send"]):
        sys.exit(f"{verb.title()} verb is not supported with this EFA device")
    if is_efa and verb == "send" and "-a" in flags:
        print(f" Max msg size is {EFA_SEND_BYTES}\n Changing to this size", file=sys.stderr)
        return [size for size in sizes if size <= EFA_SEND_BYTES]
    return sizes


def main():
    asked, verb = json.loads(os.environ.get("PERFTEST", "{}")), sys.argv[0].split("_")[-2]
    options = ["help", "iters=", "size=", "report_gbits", *_gpu_options(asked.get("builds", ()))]
    pairs, server = getopt.gnu_getopt(sys.argv[1:], "aFd:i:p:x:c:", options)
    if "--help" in (flags := dict(pairs)):
        print("\n".join(f"      --{name}" for name in options))
        return
    adapter, port = flags["-d"], f"ports/{flags['-i']}"
    if flags.get("-c", "RC") not in ("RC", "UC", "XRC", "DC", "SRD") or len(flags) < len(pairs):
        sys.exit(" Invalid Command or flag.")
    if "ACTIVE" not in _read(adapter, f"{port}/state"):
        sys.exit(" Port number 1 state is Down")
    address = "127.0.0.1", int(flags["-p"])
    with socket.create_connection(address) if server else socket.create_server(address) as own:
        if not server:
            own.accept()[0].recv(1)
            return
        sizes = _sizes(flags, asked, adapter, verb)
        gbps = 0.98 * float(_read(adapter, f"{port}/rate").split()[0])
        if _take_gpu(flags, asked, adapter, verb):
            gbps = asked.get("gpu_gbps", {}).get(adapter, 0.95 * gbps)
        is_roce = _read(adapter, f"{port}/link_layer") == "Ethernet"
        if adapter in asked.get("broken", ()) or flags["-x"] != ("3" if is_roce else "0"):
            sys.exit("Failed to modify QP 295 to RTR")
        if adapter in asked.get("hung", ()):
            time.sleep(600)
        unit, factor = ("Gb/sec", 1) if "--report_gbits" in flags else ("MiB/sec", 1e9 / 2**23)
        print(f" #bytes #iterations BW peak[{unit}] BW average[{unit}] MsgRate[Mpps]")
        for size in sizes:  # Small messages are bound by their number.
            print(f" {size} {flags['--iters']} 0.00 {factor * min(gbps, size / 16):.2f} 0.1")


if __name__ == "__main__":
    main()
