"""Arrays to figures and HTML. Nothing here knows a result class."""
