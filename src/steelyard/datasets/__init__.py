"""Simulated tables, for trying Steelyard without data of one's own."""

from steelyard.datasets.payments import simulate_payments

__all__ = ["simulate_payments"]
