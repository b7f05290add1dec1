"""Fits that are assembled from phases, above the models that they produce."""
