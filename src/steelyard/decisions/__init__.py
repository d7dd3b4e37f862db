"""From probabilities and costs to decisions, and what those decisions cost."""
