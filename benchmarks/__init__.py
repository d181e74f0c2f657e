"""Measurements of Corral. docs/benchmarks.md has the commands and the results."""
