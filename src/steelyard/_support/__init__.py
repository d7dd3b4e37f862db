"""Plumbing for every package: frames, names, atomic writes."""
