"""A fitted model as plain host arrays: predict, save and load."""
