import csv
import shlex
import sysconfig

import pytest
import yaml

from tests.rigs import needs, stand_ins

SIZE = "training datasize -m unet3d -cm 128 -ma 16 -nc 2 -g a100"
RUN = "training run -m unet3d -cm 64 -na 4 -g h100 -dd d --what-if -p dataset.num_files_train=42000"
SAVE = "checkpointing run -m llama3-70b -cm 64 -cf c --what-if"


@pytest.mark.full
def test_checkpoint_sizes_are_mlperfs_to_the_byte(ask):
    rows = list(csv.DictReader(needs.public_data("storage/checkpoints.csv").open()))
    assert rows
    for row in rows:
        out = ask(f"checkpointing datasize -m {row['model']} -np {row['ranks']} -cm 1 -cf c").out
        size = f"{row['total_bytes']} bytes ({int(row['total_bytes']) / 2**30:.2f} GiB)"
        assert f"One checkpoint: {size} in {row['files']} files" in out
        assert f"in {row['mode']} mode" in out


def test_the_space_for_checkpoints_does_not_depend_on_the_reads(ask):
    out = ask("checkpointing datasize -m llama3-8b -np 8 -cm 1 -cf c -ncw 2").out
    assert "Disk space for 2 of them" in out


@pytest.mark.parametrize(
    "way", ["-ncr ", "--num-checkpoints-read=", "-p checkpoint.num_checkpoints_read="]
)
def test_minus_one_leaves_a_phase_out_as_in_v2s_guidelines(ask, way):
    assert "num_checkpoints_read: 0\n" in ask(f"{SAVE} -np 8 {way}-1").out
    ask(f"{SAVE} -np 8 {way}-2", 2)


def test_datasize_gives_the_readmes_count_and_a_command_that_runs(ask):
    out = ask(f"{SIZE} --data-dir 'my data' --param reader.read_threads=8").out
    assert "Number of training files: 56000" in out
    command = shlex.join(shlex.split(out.splitlines()[-1])[2:])
    shown = ask(f"{command} --what-if").out
    assert "num_files_train: 56000" in shown
    assert "my data/unet3d" in shown


@pytest.mark.parametrize(
    "line",
    [
        "training datasize --model UNet3D --client-host-memory-in-gb=128 --max-accelerators 16 "
        "--num-client-hosts 2 --accelerator-type A100 --mpi-bin mpiexec --allow-run-as-root",
        "training --open datasize -m unet3d -cm 128 -ma 16 -g a100 -s a,b -et mpi --oversubscribe",
        "training datasize -r res -m unet3d -cm 128 -ma 16 -g a100 --hosts a:8 b:8 -aip",
    ],
)
def test_every_spelling_gives_the_same_size(ask, line):
    assert ask(line).out.splitlines()[:3] == ask(SIZE).out.splitlines()[:3]


@pytest.mark.parametrize(
    ("hosts", "ranks"),
    [
        ("-s a,b,c", "2 on a, 1 on b, 1 on c"),
        ("-s a b -s c", "2 on a, 1 on b, 1 on c"),
        ("-s a:3, b:1", "3 on a, 1 on b"),
        ("-s a:1 b:1 --oversubscribe", "2 on a, 2 on b"),
    ],
)
def test_ranks_are_spread_over_the_hosts(ask, hosts, ranks):
    assert f"Ranks: {ranks}\n" in ask(f"{RUN} {hosts}").out


@pytest.mark.parametrize(
    ("options", "installed", "chosen"),
    [
        ("--mpi-bin mpirun --mpi-params='-x 1'", ["openmpi"], "openmpi"),
        ("--mpi-bin mpirun --mpi-params='--mca btl tcp -x 1'", ["mpich", "openmpi"], "openmpi"),
        ("--mpi-params='-x 1 --mca btl tcp'", ["openmpi"], "openmpi"),
        ("--mpi-bin mpirun --mpi-params='-x 1'", ["mpich", "openmpi"], "mpich"),
    ],
)
def test_the_sites_launcher_gets_the_options_though_the_wheels_is_first_on_path(
    ask, tmp_path, monkeypatch, options, installed, chosen
):
    folders = [stand_ins.mpi(tmp_path / kind, kind) for kind in installed]
    monkeypatch.setenv("PATH", ":".join([sysconfig.get_path("scripts") + "/", *map(str, folders)]))
    out = ask(f"{RUN} -s a b --ssh-username ann {options}").out
    (command,) = (line for line in out.splitlines() if line.startswith("Command"))
    assert all(text in command for text in ("-l ann", f" {tmp_path}/{chosen}/bin/mpi", " -x 1 "))
    assert {path.name for path in tmp_path.iterdir()} == {"mlps_history", *installed}


def test_open_mpis_flags_are_refused_without_open_mpi(ask, monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"))
    refused = ask(f"{RUN} --mpi-bin mpirun --mpi-params='--mca btl tcp'", code=2)
    assert "--mca, a flag of Open MPI, whose mpirun is not on PATH" in refused.errors


@pytest.mark.parametrize(
    ("more", "division", "code"),
    [
        ("--closed", "CLOSED", 0),
        ("framework=tensorflow", "OPEN", 0),
        ("framework=tensorflow --open", "OPEN", 0),
        ("framework=tensorflow --closed -aip", "OPEN", 1),
        ("train.epochs=1 --closed", "INVALID", 1),
        ("train.epochs=1 --closed --allow-invalid-params", "INVALID", 0),
    ],
)
def test_only_closed_enforces_the_ruling(ask, more, division, code):
    assert f"{division} under the v2.0 rules" in ask(f"{RUN} {more}", code).out


@pytest.mark.parametrize(
    ("line", "text"),
    [
        (f"{RUN} reader.read_thread=8 -aip", "nearest valid one is 'reader.read_threads'"),
        (f"{RUN} reader.read_threads=many", "reader.read_threads: input should be a valid integer"),
        (f"{RUN} reader.read_threads", "expected KEY=VALUE"),
        (f"{RUN} dataset.num_files_train=5", "given twice"),
        (f"{RUN} dataset.data_folder=e", "not both"),
        (f"{RUN} storage.storage_root=/b -dd /a", "is not inside storage.storage_root"),
        (f"{RUN} -s a:1 b:2", "do not fit in the 3 slots"),
        (f"{RUN} -s 'a;$(b)'", "is not a host"),
        (f"{RUN} --open --closed", "either --open or --closed"),
        (f"{RUN} --container-image x", "need --exec-type"),
        (f"{RUN} --loops 0", "whole number from 1"),
        ("training run -m unet3d", "needs --num-accelerators, --accelerator-type"),
        (f"{SAVE} -np 65", "Use 64 or 72"),
        (f"{SAVE} -np 8 -ncw 2", "would read 10 checkpoints, and writes only 2"),
        (f"{SAVE} -np 8 -ncw 0 -ncr 0", "neither write nor read"),
        (f"{SAVE} -np 8 -p framework=tensorflow", "only in PyTorch's format"),
        ("checkpointing run -m llama3-8b -np 8 -cm 1", "needs --checkpoint-folder"),
        (f"{SIZE} -g h10", "the nearest is 'h100'"),
        ("history rerun 99", "has no command 99"),
    ],
)
def test_a_bad_argument_exits_2_with_its_cause(ask, tmp_path, line, text):
    assert text in ask(line, 2).errors
    assert {path.name for path in tmp_path.iterdir()} <= {"mlps_history"}


def test_the_config_file_overrides_the_command_line(ask, tmp_path):
    text = "Model: resnet50\nnum-accelerators: 2\nparams: {reader: {read_threads: 3}}\nloops:\n"
    (tmp_path / "c.yaml").write_bytes(("\ufeff" + text).replace("\n", "\r\n").encode())
    (shown,) = yaml.safe_load_all(ask("training configview -m unet3d -c c.yaml").out)
    assert (shown["num_accelerators"], shown["workload"]["model"]["name"]) == (2, "resnet50")
    assert shown["workload"]["reader"]["read_threads"] == 3
    (tmp_path / "c.yaml").write_text("modle: unet3d")
    assert "nearest valid one is 'model'" in ask("training configview -c c.yaml", 2).errors


def test_the_config_files_params_override_only_the_same_keys(ask, tmp_path):
    (tmp_path / "c.yaml").write_text("params: {reader.read_threads: 3}")
    typed = "--param Reader.read_threads=5 dataset.num_files_train=999"
    (shown,) = yaml.safe_load_all(ask(f"training configview -m unet3d -na 1 -c c.yaml {typed}").out)
    assert shown["workload"]["reader"]["read_threads"] == 3
    assert shown["workload"]["dataset"]["num_files_train"] == 999


def test_what_if_foresees_the_rules_about_folders(ask):
    line = "training run -m unet3d -g b200 -na 1 -cm 1 -dd d -rd r --closed --what-if"
    assert (
        "under test; they are on that one" in ask(f"{line} -p dataset.num_files_train=14000", 1).out
    )
    line = "checkpointing run -m llama3-8b -np 8 -cm 24 -cf /dev/shm --closed --what-if"
    assert "it is on tmpfs" in ask(line, 1).out


def test_a_rerun_takes_an_option_that_is_given_at_its_default(ask):
    ask(f"{SIZE} --stream-log-level ERROR")
    assert "files:" not in ask("history rerun 1").out
    assert "files:" in ask("history rerun 1 --stream-log-level INFO").out


def test_the_printed_datagen_command_keeps_oversubscribe(ask):
    out = ask("training datasize -m unet3d -g h100 -ma 8 -cm 64 -s a:2,b:2 --oversubscribe").out
    assert "4 on a" in ask(out.split(" storage ")[-1].strip() + " -dd d --what-if").out


def test_configview_without_a_model_shows_them_all(ask):
    assert len(list(yaml.safe_load_all(ask("training configview -na 2").out))) == 4
    assert len(list(yaml.safe_load_all(ask("training configview -na 2 -g h200").out))) == 3


def test_the_log_level_decides_what_is_shown(ask):
    assert "CLOSED: No" not in ask(RUN).out + ask(RUN).errors
    assert "500 steps" in ask(f"--verbose {RUN}").errors
    assert ask(f"{SIZE} --stream-log-level RESULT").errors == ""
    assert ask(f"{SIZE} --stream-log-level error")[1:] == ("", "")


def test_history_lists_and_reruns_our_lines_and_mlpstorages(ask, tmp_path):
    (tmp_path / "mlps_history").write_text(f"junk\n7,20250101_000000,/bin/mlpstorage {SIZE}")
    first = ask(f"{SIZE} -dd 'a b, $(c)'").out
    assert [line[:4] for line in ask("history show").out.splitlines()] == ["7 : ", "8 : "]
    assert ask("history show -n 1").out == ask("history show --id 8").out
    assert ask("history rerun 8").out == first
    assert "files: 56000" in ask("history rerun 7").out
