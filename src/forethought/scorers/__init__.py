"""Scorers give a reply its chance of being right. Votes, trees and the optimiser all use them through a `Verifier`."""

from forethought.scorers.scorer import Candidate, NeverScored, NoScore, Scorer
from forethought.scorers.verifier import Score, Verifier

__all__ = ["Candidate", "NeverScored", "NoScore", "Score", "Scorer", "Verifier"]
