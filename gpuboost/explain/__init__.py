"""What a model has learned, in terms of the user's own columns."""
