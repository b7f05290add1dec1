"""Metrics of explanations, and batch benchmarks."""
