"""The tour on synthetic lesions."""
