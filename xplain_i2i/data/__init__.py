"""Decoding, image sets, label tables and synthetic lesions."""
