"""Captum's attribution methods, and two controls, behind the `Explainer` interface."""
