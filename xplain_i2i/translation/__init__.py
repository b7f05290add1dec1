"""Explaining by translation distance."""
