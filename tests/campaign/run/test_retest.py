from seatrial.core.attempts import Attempt, append_attempt
from seatrial.core.errors import Defect
from seatrial.core.execution.launch import Launch
from seatrial.core.execution.supervisor import Supervisor
from seatrial.core.faults import Decision, append, read_record
from seatrial.core.plan import spec_digest
from seatrial.core.result import Result, now
from seatrial.suites.mpi.links.cases import LINKS
from tests.rigs.site import storage, training


def retest(cluster, *names, nodes=("n1",)):
    started = {x: Result.load(cluster.folder / x / "result.json").provenance.started for x in names}
    asked = {"user": "me", "reason": "new DIMM", "nodes": nodes, "replaces": started}
    append(cluster.folder, decision := Decision(entry="retest", time=now(), **asked))
    return decision


def test_a_replaced_run_is_measured_once_more_and_its_set_follows(cluster):
    campaign = storage(training(accelerators=1, runs=2))
    names = cluster.run(campaign)
    (whole,), (run,) = ([x for x in names if x.endswith(end)] for end in ("-set", "-run2"))
    retest(cluster, run)
    assert cluster.run(campaign) == {run, whole}
    assert cluster.driver.run_plan.staleness.outdated[run] == "a node was repaired"
    assert not cluster.run(campaign)


def test_the_steps_of_an_unfinished_case_count_only_since_its_nodes_were_repaired(cluster):
    spec = (
        cluster.start({"mpi": {"benchmarks": None, "links": "all-pairs"}}).cases["mpi/links"].spec
    )
    supervisor = Supervisor(LINKS, spec, Launch(), cluster.folder, cluster.folder / spec.folder)
    retest(cluster, nodes=("another",))
    assert supervisor._steps_count_since() is None
    assert retest(cluster).time == supervisor._steps_count_since()


def test_faults_are_recorded_before_a_spec_changes_and_as_the_run_ends(cluster):
    def lose_a_gpu(node):
        spec = cluster.driver.run_plan.cases[f"inventory/{node}"].spec
        failure = {"status": "failed", "defect": Defect("missing hardware", (node,))}
        attempt = Attempt(started=now(), hosts=(node,), spec=spec_digest(spec), **failure)
        append_attempt(cluster.folder / spec.folder, attempt)

    campaign = {"commands": [{"name": "own", "run": "true"}]}
    cluster.run(campaign | {"cluster": {"expect": {"gpus": 8}}})
    lose_a_gpu("n1")
    cluster.start(campaign)
    assert [x.expect for x in read_record(cluster.folder).faults] == [{"gpus": 8}]
    lose_a_gpu("n2")
    cluster.driver.end()
    assert [x.node for x in read_record(cluster.folder).faults] == ["n1", "n2"]
