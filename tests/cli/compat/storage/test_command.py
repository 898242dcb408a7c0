"""v3.0's command line: the commands of its users' reports, its refusals and its defaults."""

import random
import shlex
import sysconfig

import pytest
import yaml

from seatrial.cli.compat.storage import job, options
from seatrial.cli.compat.storage.command import ALL_COMMANDS
from seatrial.cli.compat.storage.grammar import DEFAULT_RESULTS
from seatrial.cli.compat.storage.log import CommandError
from seatrial.suites.storage.rules.ruling import V3, Ruling, rule
from tests.rigs import stand_ins

UNET = "training unet3d run file -at b200 -na 8 -cm 512 -dd d --dry-run"
SAVE = "checkpointing llama3-8b run file -np 8 -cm 512 -cf c --dry-run"
MEMORY = "--client-host-memory-in-gb"


def plan_of(output):
    return yaml.safe_load(output.out.partition("\nRanks: ")[0])["workload"]


@pytest.fixture
def tree(as_typed, tmp_path, monkeypatch):
    as_typed("init Acme results")
    monkeypatch.setenv("MLPSTORAGE_SYSTEMNAME", "acme-prod-v1")
    return tmp_path / "results"


def test_datasize_gives_v3s_published_count_and_a_command_that_runs(as_typed, tree):
    out = as_typed("closed training retinanet datasize -cm 252 -nc 1 -ma 4 -at b200 -dd d").out
    assert "files: 4189149" in out  # as mlpstorage 3.0.46 prints it
    command = shlex.join(shlex.split(out.splitlines()[-1])[2:])
    assert command.startswith("closed training retinanet datagen file ")
    assert plan_of(as_typed(f"{command} --dry-run"))["dataset"]["num_files_train"] == 4189149


@pytest.mark.parametrize(
    ("line", "texts"),
    [
        # Reports from the spring of 2026.
        (
            f"training run {MEMORY} 247 --num-accelerators 1 --accelerator-type b200 --file "
            "--model=retinanet --exec-type=mpi --param dataset.num_files_train=4106030 -dd d",
            ["num_files_train: 4106030"],
        ),
        ("training datasize --model retinanet -cm 252 -ma 4 -at b200 --file", ["files: 4189148"]),
        (
            "training datagen -np 8 --model retinanet --open --file --mpi-bin mpiexec "
            "--mpi-params '-genv PMI_VERSION=2' --mpi-params '-genv FI_PROVIDER=tcp'",
            [" -genv PMI_VERSION=2 -genv FI_PROVIDER=tcp "],
        ),
        # From the summer, without `init`, and with the checkpoint's model as an option.
        (
            f"closed training retinanet datasize -at b200 {MEMORY} 189.0 -nc 79 -ma 79 -rd r",
            ["five times the memory of 79 hosts"],
        ),
        (
            "closed training retinanet datagen file -np 4 -dd d --params "
            "dataset.num_files_train=4189149 dataset.num_subfolders_train=0 "
            "dataset.total_disk_bytes=1352914993593 dataset.skip_listing=True "
            "dataset.listing_validation_interval=1000",
            ["num_files_train: 4189149"],
        ),
        (
            "closed checkpointing run file --model=llama3-8b -np 8 -cm 502 -cf c -ncw 0 "
            "--checkpoint-subset --skip-validation",
            ["num_checkpoints_write: 0", "under the v3.0 rules", "--skip-validation has no effect"],
        ),
        ("closed checkpointing datasize --model llama3-8b -np 8 -cm 64", ["One checkpoint"]),
        (
            "open checkpointing llama3-70b configview file -np 64 -cm 1024 -at mi355",
            ["accelerator: mi355", "name: llama_70b"],
        ),
        (f"whatif {SAVE} --o-direct", ["odirect: true"]),
        # Accelerators that MLPerf lacks.
        ("training run -m unet3d -g h200 -na 1 -cm 1", ["computation_time: 0.323"]),
        (
            "whatif training unet3d run -at My-GPU -na 1 -cm 1 -dd d -p train.computation_time=0.2",
            ["computation_time: 0.2", "unet3d on my-gpu is outside"],
        ),
        ("whatif vectordb HNSW datagen file --M 8 --metric-type L2", ['"M": 8', '"L2"']),
        ("open vectordb run file --vdb-index flat --search-limit 5", ['"top_k": 5']),
    ],
)
def test_a_real_command_plans_its_case(as_typed, tmp_path, line, texts):
    output = as_typed(f"{line} --dry-run")
    assert [text for text in texts if text not in output.out + output.errors] == []
    assert [path.name for path in tmp_path.iterdir()] == ["mlps_history"]


@pytest.mark.parametrize(
    ("line", "code", "text"),
    [
        (f"closed {UNET} --loops 6", 2, "closed takes no --loops"),
        (f"closed {UNET} -aip", 2, "closed takes no --allow-invalid-params"),
        (f"closed {UNET} --skip-timeseries", 2, "closed takes no --skip-timeseries"),
        (f"closed {UNET} --open", 2, "--open contradicts `closed`"),
        (f"closed {UNET} -m retinanet", 2, "both unet3d and retinanet"),
        (
            f"closed {UNET} -at h100",
            1,
            "outside the rules, not CLOSED. Correct that, or use whatif",
        ),
        (f"open {UNET} -p train.epochs=1", 1, "INVALID, not OPEN"),
        (
            f"closed {UNET} -p framework=tensorflow",
            1,
            "OPEN, not CLOSED. Correct that, or use open",
        ),
        ("closed training resnet50 datagen -np 1 -dd d --dry-run", 1, "outside the rules"),
        (f"closed {SAVE} -ncw 3 -ncr 3", 1, "OPEN, not CLOSED"),
        (f"closed {SAVE} -at h100", 1, "outside the rules"),
        (f"open {SAVE} -np 16 --checkpoint-subset", 2, "only for llama3-8b on 8 ranks"),
        (f"open {SAVE.replace('file', 'object')}", 2, "`object` is not supported"),
        (f"open {SAVE} -cf s3://bucket/c", 2, "object storage is not supported"),
        (f"open {UNET} --o-direct -p reader.odirect=false", 2, "--o-direct contradicts"),
        (f"open {UNET} --mpi-bin aprun", 2, "aprun is not supported"),
        (f"open {UNET} --mpi-bin srun", 2, "inside a SLURM job"),
        (f"open {UNET} --sistemname x", 2, "the nearest is --systemname"),
        (f"open {UNET} -sn ../x", 2, "becomes the name of a folder"),
        (f"open {UNET} -cm 64GB", 2, "with no unit"),
        ("open training unet3d datagen file -np 1", 2, "needs --data-dir, or MLPSTORAGE_DATA_DIR"),
        ("open training unet3d datagen file -np 1 -dd d -sn x -rd r", 2, "init ORGANIZATION"),
        ("whatif training dlrm datagen file -np 1 -dd d", 2, "Parquet"),
        ("closed training unet3d", 2, "one of: datasize, datagen, run, configview"),
        ("clsoed training", 2, "the nearest is 'closed'"),
        ("training datagen -m unet3d -np 1 --object", 2, "--object is not supported"),
        ("training datagen -m unet3d -np 1 -sn x", 2, "Start the command with closed"),
        ("closed kvcache run --cache-dir x", 2, "no KV cache benchmark"),
        ("kvcache datasize", 2, "no KV cache benchmark"),
        ("rules-coverage", 2, "audits mlpstorage's own source"),
        ("closed vectordb HNSW run file", 1, "Use whatif"),
        ("open vectordb HNSW datasize", 2, "no estimate of an index's size"),
        ("open vectordb AISAQ datagen file", 2, "AISAQ is not supported"),
        ("open vectordb HNSW run file --benchmark-mode sweep", 2, "A campaign sweeps"),
        ("open vectordb HNSW run file --distributed", 2, "on this machine alone"),
    ],
)
def test_a_refusal_has_its_own_reason(as_typed, tmp_path, line, code, text):
    assert text in as_typed(line, code).errors
    assert {path.name for path in tmp_path.iterdir()} <= {"mlps_history"}


def test_the_command_line_wins_over_the_file_the_variables_and_the_users_file(
    as_typed, tree, tmp_path, monkeypatch
):
    def folder(more=""):
        shown = as_typed(f"open training unet3d configview file -na 1 -at b200 -cm 1 {more}").out
        return yaml.safe_load(shown)["workload"]["dataset"]["data_folder"].split("/")[-2]

    with (tmp_path / ".config/mlpstorage/config.yaml").open("a") as file:
        file.write("data_dir: users\n")
    assert folder() == "users"
    monkeypatch.setenv("MLPSTORAGE_DATA_DIR", "variable")
    (tmp_path / "c.yaml").write_text("data_dir: filed\ndry_run: false")
    found = [folder(), folder("-c c.yaml"), folder("-c c.yaml -dd typed")]
    assert found == ["variable", "filed", "typed"]
    assert "/data/unet3d" in as_typed("training configview -m unet3d -na 1").out  # v2.0 has none.


def test_only_v3s_form_sums_up_its_settings_and_quiet_stops_that(as_typed, tree):
    assert "acme-prod-v1 (from MLPSTORAGE_SYSTEMNAME)" in as_typed(f"open {UNET} -aip").errors
    assert "acme-prod-v1" not in as_typed(f"open {UNET} -aip --quiet").errors
    assert "\033[33mWarning:\033[0m" in as_typed(f"open {UNET} -aip -dp x --color always").errors


def test_a_dry_run_foresees_the_gate_that_the_flag_lifts(as_typed):
    line = f"closed {UNET} -rd r -p dataset.num_files_train=28000"
    assert "would be refused" in as_typed(line).errors
    lifted = as_typed(f"{line} --skip-fs-separation-gate")
    assert "would be refused" not in lifted.errors
    assert "INVALID: The results must not be on the file system under test" in lifted.out
    assert "it will be INVALID and exit 1" in lifted.errors


@pytest.mark.parametrize(
    ("line", "held", "code"),
    [
        (f"closed {UNET}", [True], 0),
        (f"closed {UNET}", [False], 1),
        (f"closed {SAVE}", [False], 1),
        (f"open {UNET} --loops 6", [False] + [True] * 5, 0),  # the warm-up
        (f"open {UNET} --loops 6", [True, False] + [True] * 4, 1),
        (f"open {UNET} -aip", [False], 0),
        (f"whatif {UNET}", [False], 0),
    ],
)
def test_a_run_that_turns_out_invalid_fails_its_division(as_typed, monkeypatch, line, held, code):
    rulings = [Ruling.of(V3, [rule(x, "AU is above its floor.")]) for x in held]
    monkeypatch.setattr(job, "_once", lambda _: rulings.pop(0))
    errors = as_typed(line.replace(" --dry-run", ""), code).errors
    assert ("Its results are kept" in errors, rulings) == (code == 1, [])


def test_reportgen_looks_where_the_form_of_the_last_run_puts_results(as_typed, tree):
    def folder():
        return options.parse(["reports", "reportgen"]).results_dir

    assert folder() == str(tree)
    as_typed("training run -m unet3d -g h100 -na 1 -cm 1 -dd open --what-if")
    as_typed("closed training unet3d datasize -at b200 -ma 1 -cm 1")
    assert folder() == DEFAULT_RESULTS
    as_typed(f"whatif {UNET}")
    assert folder() == str(tree)


def test_the_launchers_variable_and_transport_take_effect(as_typed, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"))
    assert " MPIR_CVAR_NOLOCAL 1 " in as_typed(f"whatif {UNET} --mpi-btl tcp").out
    launcher = stand_ins.mpi(tmp_path / "openmpi", "openmpi") / "mpirun"
    monkeypatch.setenv("MPI_RUN_BIN", str(launcher))
    out = as_typed(f"whatif {UNET} --mpi-btl vader").out
    assert f" {launcher} " in out
    assert " --mca btl vader,self " in out


def test_v2s_abbreviations_still_mean_what_they_did():
    parsed = options.parse(
        shlex.split("--verb training datagen -m unet3d -np 1 --mpi-b mpirun --da d")
    )
    assert (parsed.verbose, parsed.mpi_bin, parsed.data_dir) == (True, "mpirun", "d")
    assert options.parse(["vectordb", "run-search", "--q", "5"]).queries == 5


def test_help_and_version_show_both_forms(as_typed):
    out = as_typed("--help").out
    assert all(f"{version}'s form" in out for version in ("v2.0", "v3.0"))
    assert "--loops" not in as_typed("closed training unet3d run -h").out
    assert "--loops" in as_typed("open training unet3d run -h").out
    assert as_typed("version").out == as_typed("--version").out != ""
    for program, commands in ALL_COMMANDS.items():
        for command, (about, _) in commands.items():
            assert about[:30] in as_typed(f"{program} {command} --help").out


def test_any_words_give_options_or_a_reason(as_typed):
    flags = [x.flag for table in ALL_COMMANDS.values() for _, own in table.values() for x in own]
    words = [*flags, *["1", "file", "", "-", "--", "=", "é", "unet3d", "a=b"] * 30]
    starts = [f"{x} {y}" for x, table in ALL_COMMANDS.items() for y in table]
    starts += [f"closed {UNET}", f"open {SAVE}", "whatif", "open vectordb", "closed training"] * 4
    draw, refused = random.Random(0), 0
    for _ in range(200):
        try:
            options.parse([*draw.choice(starts).split(), *draw.sample(words, draw.randrange(4))])
        except CommandError:
            refused += 1
    assert 0 < refused < 200
