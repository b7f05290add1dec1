"""Split an edit into named parts, score each on the black box, and put what they change into words."""
