"""The first home of ch_examples.workbook.tasks, for programs that import from here."""

from ch_examples.workbook.tasks import *  # noqa: F403
