"""The tour: every step from images to a page, with no model of your own."""
