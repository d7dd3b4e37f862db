"""Simulated tables, for trying Steelyard without data of one's own."""

from steelyard.datasets.card_log import simulate_card_log
from steelyard.datasets.imbalance import make_imbalance
from steelyard.datasets.loans import simulate_loans
from steelyard.datasets.payments import simulate_payments

__all__ = ["make_imbalance", "simulate_card_log", "simulate_loans", "simulate_payments"]
