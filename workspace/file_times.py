"""How exact the times of files are."""

TICK_NS = 20_000_000  # file times lag the clock by up to this
COARSE_TICK_NS = 2_000_000_000  # on the file systems with the slowest clocks
