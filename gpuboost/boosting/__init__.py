"""The host side of training: it describes a round as steps for a backend, and runs the rounds."""
