"""The columns of `Forest.splits`, and the rules that a split can follow."""

FEATURE, RULE, LEFT, RIGHT = range(4)
# From FIRST_SET on, a rule names a row of `Forest.category_sets`.
GAPS_LEFT, GAPS_RIGHT, FIRST_SET = range(3)
