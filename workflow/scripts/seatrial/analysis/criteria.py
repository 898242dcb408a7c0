"""Find the measurements that match each acceptance criterion, and judge it."""

import re

from seatrial.analysis import against, collective_search
from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.coverage import Coverage
from seatrial.analysis.limits import Judgement, apply_limits
from seatrial.analysis.link_limits import LINK_METRICS, hold_links
from seatrial.analysis.links import is_links
from seatrial.analysis.peers import Fleet
from seatrial.analysis.reference import Floors
from seatrial.analysis.series import Matched, Series, is_like
from seatrial.analysis.superbench import names
from seatrial.core.config.acceptance import FLEET, REFERENCE, Criterion
from seatrial.core.config.settings import nearest
from seatrial.core.config.units import counted
from seatrial.core.variant import holds, is_called

_LOWER_BY_DESIGN = {"gemm-flops": "sustained", "gpu-copy-bw": "shared"}  # by how its names start


class Judge:
    def __init__(self, results: CampaignResults, fleet: Fleet) -> None:
        self._results, self._fleet = results, fleet
        self._coverage, self._floors = Coverage(results, fleet.types), Floors(results)
        self._sets = {run: case for case in results.cases if case.spec.is_set for run in case.needs}

    def __call__(self, criterion: Criterion) -> Judgement:
        judgement = Judgement(criterion)
        try:
            self._judge(judgement)
        except ValueError as error:
            return Judgement(criterion, error=str(error), matched=judgement.matched)
        return judgement

    def _judge(self, judgement: Judgement) -> None:
        criterion, results = judgement.criterion, self._results
        if criterion.nodes_passing:  # It is judged last, on the findings of all the others.
            nodes_of(results, criterion)
            return
        wanted, cases = (criterion.benchmark or "").lower(), self._cases(criterion)
        folders = {case.spec.folder for case in cases} if len(cases) < len(results.cases) else None
        sensors = [x for x in results.sensors if x.metric == (criterion.metric or "").lower()]
        offered = [x for x in (*results.series, *sensors) if wanted in ("", x.suite, x.benchmark)]
        named = [x for x in offered if is_like(x.metric, criterion.metric)]
        named = [x for x in named if self._counts(x, criterion)]
        named = [x for x in named if not is_lower_by_design(x, criterion)]
        judgement.matched = matched = {
            series: chosen
            for series in named
            if series.holds(criterion.where) and (chosen := _in_cases(series, folders))
        }
        links = [x for x in cases if is_links(x) and x.result and wanted in ("", "mpi", "links")]
        is_stated = criterion in results.plan.acceptance.criteria
        if links and (metric := (criterion.metric or "").lower()) in LINK_METRICS:
            hold_links(judgement, links, metric)
        elif not (matched or collective_search.judged_by(results, criterion, ())):
            self._explain_no_match(judgement, cases, offered, named)
        elif criterion.against == REFERENCE:
            against.reference(judgement, self._floors)
        elif criterion.against == FLEET:
            against.fleet(judgement, results, self._fleet)
        elif criterion.against:
            against.earlier_campaign(judgement, results)
        else:
            apply_limits(judgement, matched, results.plan.acceptance.baselines)
            judgement.lacking |= self._coverage.lacking(cases, matched)
            judgement.unjudged = judgement.unjudged or self._unmeasured(criterion, matched)
        if criterion.against and is_stated:
            judgement.lacking |= self._coverage.lacking_parts(cases, matched)

    def _cases(self, criterion: Criterion) -> list[CaseRecord]:
        nodes = nodes_of(self._results, criterion)
        cases = (
            x for x in self._results.cases if is_called(criterion.case, x.spec.case, x.variant)
        )
        return [case for case in cases if not criterion.group or nodes.issuperset(case.spec.nodes)]

    def _explain_no_match(
        self,
        judgement: Judgement,
        cases: list[CaseRecord],
        offered: list[Series],
        named: list[Series],
    ) -> None:
        criterion, plan, hint = judgement.criterion, self._results.plan, ""
        if named:
            hint = (
                f" Its first measurement is of {named[0].family_label}, at {named[0].conditions}."
            )
        elif offered and criterion.metric:
            metric = nearest(criterion.metric, {x.metric for x in offered})
            hint = f" The nearest metric is {metric}."
        wanted = (criterion.benchmark or "").lower()
        cases = [x for x in cases if wanted in ("", x.spec.suite, x.spec.benchmark)]
        pending = any(case.status != "measured" and not case.prepares for case in cases)
        if pending or plan.is_partial or (not cases and plan.excluded):
            judgement.unjudged = f"No case has given such a measurement.{hint}"
        elif criterion.against and cases and not (criterion.metric or criterion.where):
            judgement.error = "It matches no measurement, as the cases give none to compare."
        else:
            judgement.error = f"It matches no measurement.{hint}"

    def _counts(self, series: Series, criterion: Criterion) -> bool:
        """A set's mean is judged instead of its runs, and a warm-up is not judged."""
        if (spec := series.locations[0].spec).is_warm_up:
            return False
        if not (own := self._sets.get(spec.folder)) or not own.all(series.metric):
            return True
        if spec.suite != "storage" or re.search(r"-run\d+$", spec.case):
            return False
        # Of a case that only writes and one that only reads, a criterion may pick just one.
        is_named = is_called(criterion.case, own.spec.case, own.variant)
        conditions = own.all(series.metric)[0].conditions
        return not (is_named and holds(criterion.where, conditions, own.variant))

    def _unmeasured(self, criterion: Criterion, matched: Matched) -> str:
        if (
            not (file := criterion.baseline_file)
            or criterion.where
            or criterion.case
            or criterion.group
        ):
            return ""
        given = {name for series in matched for name in names.of_parts(series).values()}
        given |= {x for name in given for x in (names.without_rank(name), name.partition("/")[0])}
        benchmarks = {names.benchmark_of(name) for name in given}
        absent = [
            name
            for name in self._results.plan.acceptance.baselines[file]
            if name not in given and "return_code" not in name
            if not criterion.benchmark or names.benchmark_of(name) in benchmarks
            if is_like(names.without_rank(name).partition("/")[2], criterion.metric)
        ]
        if not absent:
            return ""
        metrics = counted(len(absent), "metric")
        return f"{file} lists {metrics} that no case gave, such as {absent[0]}."


def nodes_of(results: CampaignResults, criterion: Criterion) -> set[str]:
    """Those that it concerns, even if they are excluded. Raises ValueError for an unknown group."""
    plan = results.plan
    if not criterion.group:
        return {*plan.fingerprints, *plan.excluded}
    if criterion.group.lower() not in plan.groups:
        raise ValueError(f"cluster.groups has no {criterion.group}.")
    return set(plan.groups[criterion.group.lower()])


def _in_cases(series: Series, folders: set[str] | None) -> list[int]:
    if folders is None:
        return series.indexes()
    return [index for index, x in enumerate(series.locations) if x.spec.folder in folders]


def is_lower_by_design(series: Series, criterion: Criterion) -> bool:
    """One figure for `*_flops` is meant for the bursts, and would fail a healthy sustained rate."""
    prefix = _LOWER_BY_DESIGN.get(series.benchmark) if series.suite == "node" else None
    if not prefix or criterion.against or criterion.baseline_file:
        return False
    return series.metric.startswith(prefix) and prefix not in (criterion.metric or "").lower()
