"""Describes what a program can rely on: signatures and flags."""

import argparse
import inspect
import runpy
from unittest import mock


def parameters(function):
    """Such as "x | train_flg=False | * | rng=None". Annotations are no promise."""
    words = []
    for p in inspect.signature(function).parameters.values():
        if p.kind is p.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        words.append(stars + p.name + ("" if p.default is p.empty else f"={p.default!r}"))
    return " | ".join(words)


def accepts_every_call(new, old):
    """Whether the parameters `new` take each call that `old` took, with the same defaults."""

    def split(text):
        positional, _, keywords = f" | {text} | ".partition(" | * | ")
        return [[word for word in part.split(" | ") if word] for part in (positional, keywords)]

    (new_positional, new_keywords), (old_positional, old_keywords) = split(new), split(old)
    # A parameter that had no default may get one.
    new_positional = [
        p.split("=")[0] if p.split("=")[0] in old_positional else p for p in new_positional
    ]
    added = {*new_positional, *new_keywords} - {*old_positional, *old_keywords}
    return (
        new_positional[: len(old_positional)] == old_positional
        and set(old_keywords) <= {*new_positional, *new_keywords}
        and all("=" in word or word.startswith("*") for word in added)
    )


def flags_of(module_name):
    """Each flag and positional argument of a program, with its default and its choices."""

    def stop(parser, *_, **__):
        raise SystemExit(parser)

    def describe(parser, prefix):
        for action in parser._actions:
            if isinstance(action, argparse._SubParsersAction):
                for command, subparser in action.choices.items():
                    yield from describe(subparser, f"{command} ")
                continue
            for flag in action.option_strings or [action.dest.upper()]:
                yield f"{prefix}{flag} (default {action.default})"
                yield from (f"{prefix}{flag} {choice}" for choice in action.choices or ())

    with mock.patch.object(argparse.ArgumentParser, "parse_known_args", stop):
        try:
            runpy.run_module(module_name, run_name="__main__")
        except SystemExit as stopped:
            return list(describe(stopped.code, ""))
