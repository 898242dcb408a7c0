"""Whether to sign, in plain words, and what to do next."""

from collections import Counter
from collections.abc import Mapping, Sequence

from seatrial.analysis.burn_in.tables import hours
from seatrial.analysis.verdict import Verdict, is_in_doubt
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import counted
from seatrial.report.entries import Entry
from seatrial.report.node_states import UNJUDGED, NodeState

# A smoke run is too short for these to cast doubt on its set-up.
_OF_SPEED = ("criterion", "outlier", "reference", "rack")
_LONGEST_NAMES = 60  # in characters; beyond that, nodes are counted


class Wording:
    def __init__(
        self,
        verdict: Verdict,
        entries: Sequence[Entry],
        states: Mapping[str, tuple[NodeState, str]],
    ) -> None:
        self._verdict, self._plan = verdict, verdict.results.plan
        self._counts = Counter(state for state, _ in states.values())
        self._unjudged = {node for node, (_, why) in states.items() if why == UNJUDGED}
        self._rejecting = [x for x in entries if x.effect == "rejects"]
        self._blocking = [x for x in entries if x.effect == "blocks"]
        self._cases = [case for case in verdict.results.cases if not case.prepares]
        self._is_smoke = self._plan.scale == "smoke"

    @property
    def _set_up_works(self) -> bool:
        """Whether a smoke run ran every case, and nothing but a speed is in question."""
        verdict = self._verdict
        every = [*verdict.findings, *(finding for finding, _ in verdict.waived)]
        grave = (x for x in every if x.is_serious or verdict.rejects(x))
        has_failures = any(x.is_missing or is_in_doubt(x) for x in verdict.results.cases)
        return (
            self._is_smoke
            and bool(self._cases)
            and not (has_failures or verdict.is_stale or verdict.errors)
            and all(x.kind in _OF_SPEED for x in grave)
        )

    @property
    def _has_exceptions(self) -> bool:
        return bool(self._verdict.waivers or self._verdict.exempt.failing)

    @property
    def _lacks_only_judgement(self) -> bool:
        """Whether all was measured, so that another run would change nothing."""
        gaps = len({x.gap for x in self._verdict.judgements} - {""})
        return not self._is_smoke and 0 < gaps == len(self._verdict.untested)

    def headline(self) -> str:
        verdict = self._verdict
        if verdict.decision == "reject":
            return f"Do not sign: {self._why_rejected()}."
        if verdict.decision == "accept" and self._has_exceptions:
            return "You can sign, if you agree to the exceptions."
        if verdict.decision == "accept":
            return "You can sign: the cluster meets every criterion."
        if self._blocking:
            return f"Do not sign yet: {self._why_blocked()}."
        if self._set_up_works:
            return "The set-up works. Do not sign on a smoke run."
        if failed := sum(case.status == "failed" for case in verdict.results.cases):
            return f"Do not sign yet: {counted(failed, 'case')} failed to run."
        if verdict.is_stale:
            return "Do not sign yet: the campaign file has changed."
        if verdict.errors:
            return "Do not sign yet: a criterion cannot be applied."
        if self._lacks_only_judgement:
            return "Do not sign yet: not every criterion could be judged."
        if verdict.untested or self._is_smoke:
            return "Do not sign yet: the tests are not complete."
        if self._plan.is_partial:
            return "Do not sign on this run: it tested only some nodes."
        return "Do not sign on this run: it has no criteria to judge by."

    def _why_rejected(self) -> str:
        bad, every = self._counts["bad"], sum(self._counts.values())
        if self._set_up_works and self._rejecting:
            return "this smoke run falls short in speed"
        if any(x.node and self._verdict.rejects(x) for y in self._rejecting for x in y.findings):
            if bad == every:
                return "the node is bad" if every == 1 else f"all {every:,} nodes are bad"
            return f"{bad:,} of {every:,} nodes {'is' if bad == 1 else 'are'} bad"
        if not self._rejecting:
            return "too few nodes pass"
        first = self._rejecting[0].findings[0]
        if first.kind == "wrong result":
            return "a wrong result or corrupt data was found"
        if not self._rejecting[0].is_shared:
            return "a slow node makes its group miss a criterion"
        if first.source.startswith("storage/"):
            return "the storage falls short"
        if first.remedy == "check the cable":
            return "the network falls short"
        return (
            "the cluster misses a criterion" if first.kind == "criterion" else "a fault was found"
        )

    def _why_blocked(self) -> str:
        if all(x.is_shared for x in self._blocking):
            return "a serious finding is still open"
        nodes = {node for x in self._blocking if not x.is_shared for node in x.nodes}
        return f"{counted(len(nodes), 'node has', 'nodes have')} a serious finding"

    def explanation(self) -> str:
        verdict, sentences = self._verdict, [self._progress()]
        if verdict.decision == "accept":
            sentences += self._of_an_accept()
        if shared := [x for x in self._rejecting if x.is_shared]:
            if len(shared) == len(self._rejecting):
                sentences.append("The evidence blames no single node for the rejection.")
            else:
                sentences.append("There is also a fault for which no single node is blamed.")
        if self._set_up_works and (self._rejecting or self._blocking):
            sentences.append("A smoke run is short, so confirm its findings before any repair.")
        elif self._is_smoke:
            sentences.append("A smoke run is short, and judges no hardware by its speed.")
        elif verdict.decision == "incomplete" and not self._blocking and not verdict.drain:
            sentences.append("Nothing so far rejects the cluster, but that is not an acceptance.")
        return " ".join(sentences)

    def _progress(self) -> str:
        every, done = len(self._cases), sum(x.status == "measured" for x in self._cases)
        if done < every or not every:
            return (
                f"{done:,} of {counted(every, 'case')} {'was' if done == 1 else 'were'} measured."
            )
        text = "The one case was measured" if every == 1 else f"All {every:,} cases were measured"
        is_in_the_headline = self._verdict.decision == "incomplete" and not self._blocking
        if self._set_up_works and not is_in_the_headline:
            return f"{text}, so the set-up works."
        return f"{text}."

    def _of_an_accept(self) -> list[str]:
        verdict, sentences = self._verdict, []
        if verdict.results.burn_in:
            sentences.append(hours(verdict.results.burn_in))
        if failing := len(verdict.exempt.failing):
            nodes = counted(failing, "node does", "nodes do")
            sentences.append(f"{nodes} not pass, which `nodes_passing` allows.")
        if waivers := len(verdict.waivers):
            sentences.append(f"The criteria are met only with {counted(waivers, 'waiver')}.")
        if self._unjudged and not (self._counts["good"] or self._counts["waived"]):
            sentences.append("No criterion judges the nodes themselves.")
        elif self._unjudged:
            names = fold(self._unjudged)
            names = names if len(names) <= _LONGEST_NAMES else counted(len(self._unjudged), "node")
            sentences.append(f"No criterion judges {names}.")
        return sentences

    def next_step(self) -> str:
        verdict = self._verdict
        if verdict.errors:
            return "Correct the criterion in the campaign file, and run the campaign again."
        if verdict.decision == "accept":
            if verdict.drain:
                return "Keep jobs off the bad nodes, agree on their repair, and sign."
            if self._has_exceptions:
                return "Agree on the exceptions with the vendor, and sign."
            if self._unjudged:
                return "Check that the criteria cover all that you paid for, and sign."
            return (
                "Read the warnings, and sign." if verdict.warnings else "Sign, and keep the report."
            )
        if verdict.is_stale:
            return "Run the campaign again, so that the results match its file."
        if self._set_up_works:
            criteria = "" if verdict.has_criteria else ", add criteria under `accept`"
            return f"To judge the hardware, set `scale: full`{criteria} and run the campaign again."
        if grave := [*self._rejecting, *self._blocking]:
            return self._to_repair(grave)
        if verdict.decision == "reject":
            return "Add nodes to the campaign, or correct `nodes_passing`, and run it again."
        return self._to_complete()

    def _to_repair(self, grave: Sequence[Entry]) -> str:
        if self._plan.is_partial:
            return "Apply the remedies, then run `seatrial retest` on the whole campaign."
        if all(x.remedy == "measure again" for entry in grave for x in entry.findings):
            return "Measure again to settle the findings, or waive them with a reason."
        nodes = {node for entry in grave for node in entry.nodes}
        if nodes and nodes.isdisjoint([*self._plan.fingerprints, *self._plan.excluded]):
            return "The nodes at fault have left the campaign. Clear or waive their findings."
        if self._verdict.drain:
            return "Keep jobs off the bad nodes, apply the remedies, then run `seatrial retest`."
        if nodes:
            return (
                "Apply the remedies, then run `seatrial retest`. Or waive a finding with a reason."
            )
        if all(x.kind == "wrong result" for entry in grave for x in entry.findings):
            return "Find and remove the cause, then end the fault with `seatrial clear`."
        return (
            "Apply the remedies, then run `seatrial retest` on one node that took part. Or waive "
            "a finding with a reason."
        )

    def _to_complete(self) -> str:
        verdict = self._verdict
        statuses = {
            x.status
            for x in verdict.results.cases
            if x.is_missing and (self._is_smoke or x.own_node not in verdict.exempt.excused)
        }
        if "failed" in statuses:
            return "Remove the cause of each failed case, and run the campaign again."
        if "waiting" in statuses:
            return "Run the campaign again. It keeps the results that it has."
        if statuses:
            return (
                "Supply what the cases that could not run lack, or take them out of the campaign."
            )
        if set(self._plan.excluded) - verdict.exempt.excused:
            return "Test the excluded nodes too, or waive them with a reason."
        if self._lacks_only_judgement:
            return "Supply what the criterion lacks, or change it, and run the campaign again."
        if verdict.untested or self._is_smoke:
            return "Close the gaps that the reasons name, and run the campaign again."
        if self._plan.is_partial:
            return "To update the whole campaign's verdict, run `seatrial retest` on it."
        return "Add criteria under `accept`, and run the campaign again. It keeps its results."
