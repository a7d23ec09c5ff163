"""The log format that the server and its refit processes share."""

import logging


def configure_logging() -> None:
    """Log warnings and errors to standard error, with times."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z")
