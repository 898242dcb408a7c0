import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from seatrial.campaign.file import load_campaign
from seatrial.core.errors import SeatrialError
from tests.rigs import site

CLEAN = """\
campaign: site
scale: full
storage:
  training:
    - {model: unet3d, accelerator: h100, accelerators: [2, 4], params: {reader.read_threads: 8}}
mpi:
  benchmarks: [imb-allreduce]
  max_size: 1 MiB
"""


@pytest.fixture(scope="module")
def cases_of(tmp_path_factory):
    path = tmp_path_factory.mktemp("campaign") / "site.yaml"

    def load(content, **overrides):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return site.cases_of(load_campaign([path], overrides))

    return load


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n\n"),
        "# Our site\n---\n" + CLEAN,
        CLEAN.upper().replace("SITE", "site"),
        CLEAN.replace("[2, 4]", "'2; 4'"),
        CLEAN.replace("[imb-allreduce]", "imb-allreduce"),
        CLEAN.replace("1 MiB", "1048576"),
        CLEAN.replace("reader.read_threads: 8", "reader: {read_threads: '8'}"),
        CLEAN.replace("threads: 8", "threads: 8, reader.batch_size: 7"),
        CLEAN.replace("threads: 8", "threads: 8, dataset.record_length_bytes: 146600.628 kB"),
        CLEAN + "  ranks_per_node:\n",
    ],
)
def test_a_file_as_users_save_it_gives_the_same_cases(cases_of, content):
    assert cases_of(content) == cases_of(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("storage:", "stroage:", "unknown key 'stroage'; the nearest valid one is 'storage'"),
        ("read_threads", "threads", "'reader.threads'; the nearest valid one is 'reader.read_thr"),
        ("unet3d", "unet", "storage.training[0].model: unknown model 'unet'; the nearest is 'un"),
        ("h100", "v100", "valid: a100, b200, h100, mi355"),
        (" accelerator: h100,", "", "accelerator: this key is required"),
        ("[2, 4]", "0", "accelerators[0]: input should be greater than or equal to 1"),
        ("[2, 4]", "[1,024]", "thousands separators"),
        ("[2, 4]", "16.000", "thousands separators"),
        ("[2, 4]", "[]", "the list is empty"),
        ("[2, 4]", "2.5", "valid integer"),
        ("threads: 8", "threads: many", "not 'many'"),
        ("reader.read_threads: 8", "train.computation_time: .nan", "computation_time"),
        ("reader.read_threads: 8", "dataset.num_files_train: 20", "Too few files: 20"),
        ("reader.read_threads: 8", "dataset.record_length_bytes: 99", "lower it too"),
        ("1 MiB", "1M", "'1M' is not a size"),
        ("1 MiB", "1 MB", "not a power of two"),
        ("storage:", "storage:\n  host_memory: 512", "give a unit"),
        ("scale: full", "scale: full\nscale: smoke", "'scale' is given twice"),
        ("scale: full", "scale: full\nScale: smoke", "'scale' is given twice"),
        ("scale: full", "node:", "node: give benchmarks, commands or both"),
        ("campaign: site", "campaign: ../up", "a name has up to 100 letters"),
        ("campaign: site", "campaign: $(id)", "a name has up to 100 letters"),
        ("  training:", "\ttraining:", "line 4"),
        ("scale: full", "time_limit: 30", "'30' is not a time"),
        ("mpi:", "mpi:\n  nodes: [1, 2]", "asks for 2 nodes, and the campaign has 1"),
        ("mpi:", "mpi:\n  ranks_per_node: 1", "no one to talk to"),
        ("mpi:", "cluster: {nodes: 'a:1 b:2'}\nmpi:", "4 ranks do not fit in the 3 slots"),
        ("mpi:", "cluster: {nodes: 'a:1 b:9'}\nmpi:", "a has 1 slot"),
        ("mpi:", "cluster: {nodes: 'a;$(id)'}\nmpi:", "'$(id)' is not a host"),
        ("mpi:", "cluster: {nodes: [a: 8]}\nmpi:", "no space after ':'"),
        ("mpi:", "cluster: {nodes: 'a b', exclude: c}\nmpi:", "cluster.exclude names c"),
        ("mpi:", "cluster: {nodes: a, exclude: a}\nmpi:", "no node to test"),
        ("mpi:", "cluster: {hostfile: absent}\nmpi:", "absent: No such file"),
        ("mpi:", "cluster: {ssh_user: '-oProxyCommand=x'}\nmpi:", "cluster.ssh_user"),
        ("mpi:", "cluster: {ssh_flags: '-i \"a b\"'}\nmpi:", "would split 'a b'"),
        ("mpi:", "cluster: {slurm: {partition: 'a;id'}}\nmpi:", "cluster.slurm.partition"),
        ("mpi:", "cluster: {expect: {rdma_rate: 50 GB/s}}\nmpi:", "in gigabits"),
        ("mpi:", "cluster: {mpi: /absent}\nmpi:", "found no launcher"),
        ("mpi:", "cluster: {slurm: {flags: --comment=x}}\nmpi:", "--comment=x is set by"),
        ("campaign: site", "campaign: a b", "a name has up to 100 letters"),
        (CLEAN, "", "must hold keys with values"),
        (CLEAN, "scale: full", "it measures nothing"),
        (CLEAN, CLEAN + "#" * 2**20, "larger than 1 MiB"),
        (CLEAN, "a: " + "[" * 5000 + "]" * 5000, "nested too deeply"),
        (CLEAN, "mpi: &a {benchmarks: *a}", "inside its own anchor"),
    ],
    ids=lambda text: text[:24],
)
def test_a_mistake_is_named(cases_of, old, new, message):
    with pytest.raises(SeatrialError) as caught:
        cases_of(CLEAN.replace(old, new))
    assert message in str(caught.value)


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
values = st.recursive(
    scalars, lambda x: st.lists(x) | st.dictionaries(st.text(max_size=3), x), max_leaves=4
)


@given(
    st.sampled_from(["site", "full", "unet3d", "[2, 4]", "8", "1 MiB", "[imb-allreduce]"]), values
)
def test_any_value_gives_cases_or_a_message(cases_of, old, new):
    text = yaml.safe_dump([new], default_flow_style=True, width=10**6).strip()[1:-1]
    try:
        said = cases_of(CLEAN.replace(old, text))[-1].spec.benchmark
    except SeatrialError as error:
        said = str(error)
    assert said == "imb-allreduce" or "site.yaml" in said or "storage.training[0]" in said


def test_the_command_line_is_laid_over_the_file(cases_of):
    cases = cases_of(CLEAN.upper(), mpi={"max_size": "8"})
    assert cases[-1].spec.settings["max_size_bytes"] == 8


def test_runs_of_one_shape_share_one_dataset(cases_of):
    more = "    - {model: unet3d, accelerator: a100}\nmpi:"
    benchmarks = [case.spec.benchmark for case in cases_of(CLEAN.replace("mpi:", more))]
    assert benchmarks[1:-1] == ["datasize", "datagen", *(["training"] * 6 + ["set"]) * 3]


def test_another_encoding_is_named(cases_of):
    with pytest.raises(SeatrialError, match="not UTF-8"):
        cases_of(CLEAN.encode("utf-16"))


def specs_on(cases_of, cluster):
    text = CLEAN.replace("mpi:", f"cluster: {cluster}\nmpi:\n  nodes: [2, all]")
    return {case.spec.case: case.spec for case in cases_of(text)}


def test_a_case_takes_the_first_nodes_and_is_untouched_by_the_others(cases_of):
    before = specs_on(cases_of, "{nodes: 'n3 n1 n2 n4 n5'}")
    assert before["imb-allreduce-2x2"].nodes == ("n3", "n1")
    for cluster in ("{nodes: 'n3 n1 n2 n4 n5 n6'}", "{nodes: 'n3 n1 n2 n4 n5', exclude: n5}"):
        after = specs_on(cases_of, cluster)
        assert len({name for name in after if after[name] != before.get(name)} - {"n6"}) == 1


def test_a_host_file_is_read_as_users_save_it(cases_of, tmp_path):
    (tmp_path / "hosts").write_bytes(b"\xef\xbb\xbf# rack 1\r\nb slots=2\r\n\r\na:3 # new\r\n")
    from_file = specs_on(cases_of, f"{{hostfile: {tmp_path}/hosts}}")
    assert from_file == specs_on(cases_of, "{nodes: 'b:2, a:3'}")


def test_limits_and_scheduler_settings_are_in_no_spec(cases_of):
    more = "time_limit: 2 h\ncluster: {slurm: {partition: x, qos: y}, ssh_user: z}\n"
    changed = cases_of(CLEAN + "  time_limit: 90 s\n" + more)
    assert [case.spec for case in changed] == [case.spec for case in cases_of(CLEAN)]
    assert [case.time_limit_s for case in changed[-2:]] == [7200, 90]


def test_a_slurm_heading_with_nothing_under_it_still_chooses_slurm(tmp_path):
    (path := tmp_path / "site.yaml").write_text(CLEAN + "cluster:\n  slurm:\n    # partition: x\n")
    assert load_campaign([path], {}).cluster.slurm is not None
