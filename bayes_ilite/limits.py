"""Sizes past which we refuse before spending memory. docs/logs.md states them."""

ARMS = 500
ROWS = 50_000_000
# Of a file, once unpacked.
BYTES = 16_000_000_000
# Of a table whose other columns and index a log keeps.
KEPT_ROWS = 1_000_000
# Batches times the arms pulled in them, in one episode of a model with a latent value for each.
ENTRIES = 20_000
# Combinations of the levels that a learner's Unknowns go by.
CONDITIONS = 24
# Rounds times arms in one table of a simulation or of the closed form.
TABLE_CELLS = 200_000_000
# Latent values times stored draws.
STORED_VALUES = 500_000_000
# Epochs times arms squared: the curvature that preconditions the sampler.
CURVATURE_CELLS = 400_000_000
# Unknown learner parameters, counting each subject's.
UNKNOWNS = 4_000
