"""Judges where a replacement has landed, and enters that in the books."""

import logging

from kube_rebalancer.model import kinds
from kube_rebalancer.model.pod import Pod
from kube_rebalancer.moves import destination
from kube_rebalancer.moves.outcome import MoveEnded, Outcome
from kube_rebalancer.moves.surge import Surge
from kube_rebalancer.planning.steps import StepSource
from kube_rebalancer.run.flight import Flight
from kube_rebalancer.run.scorecard import Scorecard
from kube_rebalancer.run.tracker import Tracker
from kube_rebalancer.scheduler.forecast import Certainty

logger = logging.getLogger(__name__)


def judge_landing(
    flight: Flight, replacement: Pod, steps: StepSource, tracker: Tracker, score: Scorecard
) -> None:
    proposal, move = flight.proposal, flight.move
    unsteered = proposal.certainty == Certainty.STEERED and isinstance(move, Surge) and not move.steered
    if unsteered:
        logger.warning("The webhook did not gate %s; the rest of the run is not steered.", replacement.name)
        score.steering_failed = True
    by_chance = unsteered or proposal.certainty == Certainty.SAMPLED
    astray = replacement.node not in proposal.possible
    lost = astray and destination.unfit(move.aim, move.site.feed.get(kinds.NODE, ("", move.aim)))
    if not (by_chance or lost):
        flight.mispredicted = astray
        score.note_prediction(held=not astray, steered=proposal.certainty == Certainty.STEERED)
    if not steps.accepts(proposal, replacement.node):
        outcome = Outcome.DESTINATION_LOST if lost else Outcome.MISSED if by_chance else Outcome.BAD_LANDING
        landing = f"the replacement landed on {replacement.node}"
        flight.ended = MoveEnded(outcome, f"{lost}, and {landing}" if lost else f"{landing}, not {move.aim}")
    score.replacements.add(replacement.uid)
    if not (flight.ended and move.reversible):
        tracker.book(proposal, replacement)
