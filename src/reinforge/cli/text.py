"""Printing for a person."""

import textwrap


def say(*paragraphs: str) -> None:
    """Print each one that is not empty, folded to 100 columns."""
    for text in filter(None, paragraphs):
        print(textwrap.fill(text, 100))
