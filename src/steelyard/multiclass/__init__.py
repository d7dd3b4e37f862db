"""Many classes from two-class models, by one code-matrix engine."""
