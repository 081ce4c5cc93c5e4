"""Definitions that both devices compile. Only correctly rounded operations may appear here."""
