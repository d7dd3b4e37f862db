"""The model search: budget, racing, cross-fitting and stacking, over the learners."""
