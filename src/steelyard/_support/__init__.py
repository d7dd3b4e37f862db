"""Plumbing that every room may use: frames, names, atomic writes."""
