"""The subcommands. Each module has a one-line docstring, `add_arguments(parser)` and `run(arguments)`."""
