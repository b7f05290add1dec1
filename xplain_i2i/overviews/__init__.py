"""What moves a model between its classes, over a whole set of explanations."""
