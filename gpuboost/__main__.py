"""`python -m gpuboost` is the `gpuboost` command."""

import sys

from gpuboost.cli import command

if __name__ == "__main__":
    sys.exit(command())
