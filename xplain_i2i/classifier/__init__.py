"""The black box: wrapping, loading and batching."""
