"""Saliency maps that are learned from queries to the classifier."""
