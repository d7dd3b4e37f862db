"""What every family shares. Peers import this too, so it never imports Steelyard."""

from benchmarks.harness.bench import Bench, at_least, at_most
from benchmarks.harness.data import Task, simulated
from benchmarks.harness.peers import IMBALANCED_ENSEMBLE, IMBALANCED_LEARN, INTELEX, Peer
from benchmarks.harness.worker import Arrays, Clock, Measurement

__all__ = [
    "IMBALANCED_ENSEMBLE",
    "IMBALANCED_LEARN",
    "INTELEX",
    "Arrays",
    "Bench",
    "Clock",
    "Measurement",
    "Peer",
    "Task",
    "at_least",
    "at_most",
    "simulated",
]
