"""The examples of mlpstorage v3.0's manual and READMEs for files, word for word.

Those that would start ranks are given --dry-run: they need terabytes, or other hosts.
"""

import pytest
import yaml

MEMORY = "--client-host-memory-in-gb"
H100S = f"--num-accelerators 2 --accelerator-type h100 {MEMORY} 64"
DATA, RESULTS = (
    "--data-dir /databases/mlps-v3.0/data/",
    "--results-dir /databases/mlps-v3.0/results",
)
TWO_HOSTS = "--hosts 10.117.61.121,10.117.61.165"
CONFIG = {
    "num_accelerators": 8,
    "accelerator_type": "h100",
    "client_host_memory_in_gb": 128,
    "hosts": [f"10.0.0.{x}" for x in range(11, 15)],
    "data_dir": "/mnt/mlps/unet3d/data",
    "results_dir": "/mnt/mlps/results",
    "params": {"dataset.num_files_train": 42000, "reader.read_threads": 8},
}


def plan_of(output):
    return yaml.safe_load(output.out.partition("\nRanks: ")[0])["workload"]


def missing(texts, output):
    return [text for text in texts if text not in output.out + output.errors]


def test_the_manuals_sequence_sizes_generates_and_reads_the_same_files(
    as_typed, tmp_path, monkeypatch
):
    as_typed("init Acme results")  # The manual has /mnt/results.
    monkeypatch.setenv("MLPSTORAGE_SYSTEMNAME", "acme-prod-v1")
    start = "closed training unet3d"
    sized = as_typed(f"{start} datasize --accelerator-type b200 --max-accelerators 8 {MEMORY} 512")
    assert "files: 28000" in sized.out  # 500 × 7 × 8
    system = tmp_path / "results/closed/Acme/results/acme-prod-v1"
    assert len(list(system.glob("training/unet3d/datasize/*"))) == 1
    generated = as_typed(
        f"{start} datagen file --num-processes 16 --data-dir /mnt/dataset {MEMORY} 512 --dry-run"
    )
    read = as_typed(
        f"{start} run file --accelerator-type b200 --num-accelerators 8 {MEMORY} 512 "
        "--data-dir /mnt/dataset --dry-run"
    )
    for output, ranks in ((generated, 16), (read, 8)):
        assert plan_of(output)["dataset"]["num_files_train"] == 28000
        assert plan_of(output)["dataset"]["data_folder"] == "/mnt/dataset/unet3d"
        assert f"Ranks: {ranks} on" in output.out
    assert plan_of(read)["train"]["computation_time"] == 0.162
    assert "under the v3.0 rules" in read.out


@pytest.mark.parametrize(
    ("line", "texts"),
    [
        (
            "closed training unet3d datagen file --hosts 127.0.0.1 --num-processes 8 "
            "--data-dir unet3d_data --allow-run-as-root --param dataset.num_files_train=42000",
            ["num_files_train: 42000", "Ranks: 8 on"],
        ),
        (f"closed training unet3d datasize {H100S}", ["files: 7000", "`closed` will refuse"]),
        (
            f"closed training unet3d datagen file --num-processes 4 {DATA} {RESULTS}",
            ["num_files_train: 7200", "data_folder: /databases/mlps-v3.0/data/unet3d"],
        ),
        (
            f"closed training unet3d configview file {H100S} {DATA}",
            ["num_accelerators: 2", "computation_time: 0.323"],
        ),
        (
            f"training datasize -m retinanet {MEMORY} 128 --max-accelerators 16 "
            "--num-client-hosts 2 --accelerator-type a100 --results-dir ~/mlps-results",
            ["files: 4255642", "no step time for retinanet on a100"],  # 5 × 256 GiB / 322,957
        ),
        (
            f"training datagen {TWO_HOSTS} --model retinanet --num-processes 8 "
            "--data-dir /mnt/unet3d_data --param dataset.num_files_train=56000",
            ["num_files_train: 56000", "Ranks: 4 on 10.117.61.121, 4 on 10.117.61.165"],
        ),
        (
            f"training run {TWO_HOSTS} --num-client-hosts 2 {MEMORY} 64 --num-accelerators 2 "
            "--accelerator-type b200 --model retinanet --data-dir unet3d_data "
            "--results-dir unet3d_results --param dataset.num_files_train=400",
            ["num_files_train: 400", "Ranks: 1 on 10.117.61.121, 1 on 10.117.61.165"],
        ),
    ],
)
def test_a_training_example_plans_its_case(as_typed, tmp_path, line, texts):
    assert missing(texts, as_typed(f"{line} --dry-run")) == []
    assert [path.name for path in tmp_path.iterdir()] == ["mlps_history"]


@pytest.mark.parametrize(
    ("model", "count", "needed", "files"),
    [("unet3d", 4, 500 * 7 * 4, 42000), ("retinanet", 16, 5 * 64 * 2**30 // 322957, 2557)],
)
def test_each_models_examples_size_generate_run_and_report(as_typed, model, count, needed, files):
    folders = f"--data-dir {model}_data --results-dir {model}_results"
    more = f"{folders} --param dataset.num_files_train={files} --dry-run"
    sized = as_typed(
        f"training datasize --model {model} {MEMORY} 64 --num-client-hosts 1 "
        f"--max-accelerators {count} --accelerator-type b200 --dry-run"
    )
    assert f"files: {needed}\n" in sized.out
    made = as_typed(f"training datagen --hosts 127.0.0.1 --num-processes 8 --model {model} {more}")
    read = as_typed(
        f"training run --hosts 127.0.0.1 --num-client-hosts 1 {MEMORY} 64 "
        f"--num-accelerators {count} --accelerator-type b200 --model {model} {more}"
    )
    assert [plan_of(x)["dataset"]["num_files_train"] for x in (made, read)] == [files] * 2
    assert f"Ranks: {count} on" in read.out
    reported = as_typed(f"reports reportgen --results-dir {model}_results", 3)
    assert f"{model}_results does not exist" in reported.errors


@pytest.mark.parametrize(
    ("more", "texts"),
    [
        (f"{H100S} {DATA} {RESULTS}", ["Ranks: 2 on"]),
        ("-c unet3d-h100.yaml", ["2 on 10.0.0.14", "read_threads: 8", "num_files_train: 42000"]),
        (
            f"{H100S} {DATA} --params dataset.num_files_train=42000 reader.read_threads=8",
            ["read_threads: 8", "num_files_train: 42000"],
        ),
        (f"--verify-lockfile ./requirements.txt {H100S} {DATA} {RESULTS}", ["1 package matches"]),
    ],
)
def test_closed_on_h100_is_planned_and_then_refused_as_the_manual_rules(
    as_typed, tmp_path, more, texts
):
    (tmp_path / "unet3d-h100.yaml").write_text(yaml.safe_dump(CONFIG))
    (tmp_path / "requirements.txt").write_text(f"pyyaml=={yaml.__version__}")
    output = as_typed(f"closed training unet3d run file {more} --dry-run", 1)
    assert missing([*texts, "unet3d on h100 is no workload of v3.0", "use whatif"], output) == []


def large(hosts, ranks, phase):
    return (
        f"--model llama3-405b --accelerator-type b200 --hosts {hosts} --num-processes {ranks} "
        f"--num-checkpoints-{phase} 0 --checkpoint-folder ./checkpoint_data1 "
        f"--results-dir ./mlpstorage_results {MEMORY} 64"
    )


SMALL = f"{MEMORY} 512 --model llama3-8b --num-processes 8 --accelerator-type b200 "
SMALL += "--checkpoint-folder /mnt/checkpoint_test"


@pytest.mark.parametrize(
    ("more", "writes", "reads", "ranks"),
    [
        (SMALL, 10, 10, "8 on"),
        (f"{SMALL} --num-checkpoints-read=0", 10, 0, "8 on"),
        (f"{SMALL} --num-checkpoints-write=0", 0, 10, "8 on"),
        (large("ip1 ip2", 512, "read"), 10, 0, "256 on ip1, 256 on ip2"),
        (large("ip1 ip2", 512, "write"), 0, 10, "256 on ip1, 256 on ip2"),
        (large("ip1", 8, "read"), 10, 0, "8 on ip1"),
        (large("ip1", 8, "write"), 0, 10, "8 on ip1"),
    ],
)
def test_a_checkpointing_example_plans_its_phases(as_typed, more, writes, reads, ranks):
    output = as_typed(f"checkpointing run {more} --dry-run")
    planned = plan_of(output)["checkpoint"]
    assert (planned["num_checkpoints_write"], planned["num_checkpoints_read"]) == (writes, reads)
    assert missing([f"Ranks: {ranks}", "under the v2.0 rules"], output) == []
