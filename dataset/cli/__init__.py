"""The command line: `python -m dataset`, or `fishbook-mnist`."""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Callable, Sequence

from dataset._console import add_name_option, print_any_name, user_path
from dataset._loader import MnistError, loader
from dataset.cli import _doctor, _run, _show, _transfer
from dataset.formats._forms import WRITERS

_EXIT_CODES = "exit codes: 0 done, 1 failed or found a problem, 2 wrong arguments, 130 interrupted"


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit code."""
    parser = _parser()
    options = vars(parser.parse_args(argv))
    if "source" in options and not any(options[name] for name in ("source", "train", "test")):
        parser.error("import needs a SOURCE, or --train and --test")
    run = options.pop("run")
    print_any_name()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_: print(f"warning: {text}", file=sys.stderr)
            return run(**options) or 0
    except (MnistError, OSError, ValueError, ImportError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fishbook-mnist", description="Get, inspect and convert MNIST.", epilog=_EXIT_CODES
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {loader.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(word: str, run: Callable[..., int | None], *shared: str) -> argparse.ArgumentParser:
        summary = (run.__doc__ or "").partition("\n")[0]
        sub = commands.add_parser(word, help=summary, description=summary, epilog=_EXIT_CODES)
        sub.set_defaults(run=run)
        if "name" in shared:
            add_name_option(sub)
        if "data-dir" in shared:
            sub.add_argument(
                "--data-dir", type=user_path, metavar="FOLDER", help="the loader's folder"
            )
        if "no-verify" in shared:
            sub.add_argument(
                "--no-verify", dest="verify", action="store_false", help="use your own IDX files"
            )
        if "force" in shared:
            sub.add_argument("--force", action="store_true", help="overwrite files that exist")
        return sub

    sub = command("run", _run.run)
    sub.add_argument("-m", dest="is_module", action="store_true", help="as in: run -m jupyterlab")
    sub.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="SCRIPT [ARGS...]", help="or a notebook"
    )

    sub = command("fetch", _transfer.fetch, "name", "data-dir")
    sub.add_argument(
        "--mirror",
        dest="mirrors",
        action="append",
        metavar="URL",
        help="a base address or a folder; may be repeated",
    )

    sub = command("doctor", _doctor.doctor, "name")
    sub.add_argument(
        "folder", nargs="?", type=user_path, metavar="FOLDER", help="as load_mnist's data_dir"
    )
    sub.add_argument("--json", dest="as_json", action="store_true", help="report as JSON")

    sub = command("show", _show.show, "name", "data-dir", "no-verify", "force")
    sub.add_argument(
        "--out", type=user_path, metavar="FILE", help="save the picture, such as digits.png"
    )

    sub = command("import", _transfer.import_source, "data-dir", "force")
    sub.add_argument(
        "source", nargs="?", type=user_path, metavar="SOURCE", help="a file, a folder or an archive"
    )
    sub.add_argument("--choose", metavar="NAME", help="which data set, if SOURCE holds several")
    for part in ("train", "test"):
        summary = f"a file or folder of the {part} part; may be repeated"
        sub.add_argument(f"--{part}", action="append", type=user_path, metavar="FILE", help=summary)
    sub.add_argument(
        "--label", metavar="COLUMN", help="the labels' column: a name, or 0 for the first"
    )
    sub.add_argument("--size", type=int, metavar="N", help="scale picture files to NxN pixels")

    sub = command("export", _transfer.export, "name", "data-dir", "no-verify", "force")
    sub.add_argument(
        "dest", nargs="?", type=user_path, metavar="DEST", help="a folder; by default NAME-FORMAT"
    )
    sub.add_argument("--to", required=True, choices=WRITERS, help="the format to write")

    sub = command("copy", _transfer.copy, "force")
    sub.add_argument("dest", type=user_path, metavar="DEST", help="your project's folder")
    sub.add_argument("--with-data", action="store_true", help="add MNIST itself (11 MB)")
    return parser
