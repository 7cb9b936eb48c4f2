"""The --name option, which the command line and the lessons share."""

from __future__ import annotations

import argparse

from dataset._loader import loader


def add_name_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--name", type=_known_name, choices=loader.DATASETS, default="mnist", help="the data set"
    )


def _known_name(text: str) -> str:
    try:
        return loader.resolve_name(text)
    except loader.MnistError:
        return text  # argparse then lists the choices
