"""Progress bars, as the `verbose` parameter asks for them."""

from typing import Any

from tqdm.auto import tqdm

QUIET_SECONDS = 2  # shorter work shows no progress bar by default


def progress_bar(verbose: bool | str, **options: Any) -> tqdm:
    """With "auto", only long work shows one, and only on a terminal or in a notebook."""
    if verbose == "auto":
        return tqdm(disable=None, delay=QUIET_SECONDS, leave=False, **options)
    return tqdm(disable=not verbose, **options)
