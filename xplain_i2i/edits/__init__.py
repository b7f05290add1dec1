"""Changes to pixels: the editor's `Edit`, drawn artifacts, and fills for hidden regions."""
