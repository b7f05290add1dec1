"""Audits of a data set, a model and a translator for artifacts and skin tone."""
