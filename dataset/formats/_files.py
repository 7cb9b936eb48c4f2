"""Every file in a source, with its form. Archives are unpacked, and stand for their members."""

from __future__ import annotations

import os
import re
import stat
import tarfile
import zipfile
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import IO, NamedTuple

from dataset._progress import counted
from dataset.formats._content import MAX_TOTAL_BYTES, OverLimit, Reading
from dataset.formats._forms import FORM, Form, form_of_content, form_of_name
from dataset.formats._streams import cause_of, unpacked
from dataset.mnist import MnistError

_MAX_ARCHIVE_DEPTH = 3
_SYSTEM_FILE = re.compile(r"^\.|^__MACOSX$|[:_\uf03a]Zone\.Identifier$")


class File(NamedTuple):
    location: Path  # on disk. An archive's member has a number there, so any name is safe
    shown: str  # its name in messages
    names: tuple[str, ...]  # its folders and its own name, below the source
    form: Form | None
    problem: str = ""  # why it cannot be read, if that is known already
    is_only_named_so: bool = False  # its name gives the form, but its content does not


class Lister:
    def __init__(self, scratch: Path, reading: Reading) -> None:
        self.scratch, self.reading = scratch, reading

    def files_in(self, source: Path) -> list[File]:
        if not os.path.isdir(source):
            files = list(self._file(source, str(source), (), source.name, depth=0))
            is_plain_text = [file.form for file in files] == [FORM["text"]]
            return [files[0]._replace(form=FORM["csv"])] if is_plain_text else files
        return list(counted(self._folder(source, (), set()), f"Looking in {source.name}", "files"))

    def _folder(self, folder: Path, names: tuple[str, ...], above: set[str]) -> Iterator[File]:
        if (real := os.path.realpath(folder)) in above:
            return  # a link back to a folder that we are in
        try:
            entries = sorted(os.listdir(folder))
        except OSError as error:
            yield File(folder, str(folder), names or ("",), None, cause_of(error))
            return
        for name in entries:
            path = folder / name
            if _SYSTEM_FILE.search(name):
                continue
            if os.path.isdir(path):
                yield from self._folder(path, (*names, name), above | {real})
            else:
                self._reserve(str(path), 0)
                yield from self._file(path, str(path), (*names, name), name, depth=0)

    def _file(
        self, path: Path, shown: str, names: tuple[str, ...], name: str, depth: int
    ) -> Iterator[File]:
        """`names` is empty for the source itself, which as an archive adds no folder."""
        file = File(path, shown, names or (name,), form_of_name(name))
        try:
            if not stat.S_ISREG(os.stat(path).st_mode):
                raise ValueError("it is a pipe or a device, not a file. Save the data to a file")
            form = form_of_content(path)
            if form in (FORM["zip"], FORM["tar"]):
                yield from list(self._archive(file._replace(form=form), names, depth))
            elif file.form and form in (None, FORM["text"]):
                yield file._replace(is_only_named_so=True)
            elif file.form and form in (FORM["web page"], FORM["git lfs"]):  # in the data's place
                yield file._replace(problem=form.advice)
            else:
                yield file._replace(form=form)
        except MnistError:
            raise
        except Exception as error:  # zlib, lzma, zipfile and tarfile each have their own
            is_broken_link = os.path.islink(path) and not os.path.exists(path)
            problem = "it is a link to nothing" if is_broken_link else cause_of(error)
            yield file._replace(problem=problem)

    def _archive(self, archive: File, names: tuple[str, ...], depth: int) -> Iterator[File]:
        if depth == _MAX_ARCHIVE_DEPTH:
            raise ValueError(f"archives are nested past the limit of {depth}. Unpack it yourself")
        with closing(_members(archive)) as members:
            title = f"Unpacking {archive.names[-1]}"
            for member, size, content in counted(members, title, "files"):
                inner = tuple(name for name in re.split(r"[/\\]", member) if name not in ("", "."))
                if member.startswith(("/", "\\")) or ".." in inner or re.match("[A-Za-z]:", member):
                    raise ValueError(f"its member {member!r} points outside it. Get another copy")
                shown = os.path.join(archive.shown, *inner)
                if not inner or any(map(_SYSTEM_FILE.search, inner)):
                    continue
                self._reserve(archive.shown, size)
                path = self.scratch / str(self.reading.file_count)
                if content is None:
                    problem = "it is a link out of the archive"
                    yield File(path, shown, (*names, *inner), form_of_name(inner[-1]), problem)
                else:
                    self._copy(content, path)
                    yield from self._file(path, shown, (*names, *inner), inner[-1], depth + 1)

    def _reserve(self, shown: str, size: int) -> None:
        try:
            self.reading.reserve_file(size)
        except OverLimit as error:
            raise MnistError(f"{shown}: {error}.") from None

    def _copy(self, content: IO[bytes], path: Path) -> None:
        with content:
            self._append(path, b"")
            while block := content.read(2**22):
                self._append(path, block)

    def _append(self, path: Path, block: bytes) -> None:
        """Apart from the reading, so that a full disk is not taken for a damaged archive."""
        try:
            with open(path, "ab") as file:
                file.write(block)
        except OSError as error:
            raise MnistError(
                f"Cannot unpack into the temporary folder {self.scratch.parent}: "
                f"{cause_of(error)}. Free some space there, or set TMPDIR to another folder."
            ) from None


def _members(archive: File) -> Generator[tuple[str, int, IO[bytes] | None], None, None]:
    """Each file's name, size and content. A link that leads nowhere has no content."""
    with unpacked(archive.location) as stream:
        if archive.form is FORM["zip"]:
            with zipfile.ZipFile(stream) as zipped:
                infos = [i for i in zipped.infolist() if not i.filename.endswith(("/", "\\"))]
                if any(info.flag_bits & 1 for info in infos):
                    raise ValueError("it has a password. Unpack it yourself")
                if (total := sum(info.file_size for info in infos)) > MAX_TOTAL_BYTES:
                    yield "all", total, None  # over the limit, before anything is unpacked
                yield from ((info.filename, info.file_size, zipped.open(info)) for info in infos)
            return
        with tarfile.open(fileobj=stream, mode="r:") as tar:
            links = []
            for member in tar:
                if member.isfile():
                    yield member.name, member.size, tar.extractfile(member)
                elif member.islnk() or member.issym():
                    links.append(member)
            stream.seek(tar.offset)  # tarfile takes a cut or damaged header for the end
            if stream.read(512) != bytes(512):
                raise ValueError("it is cut short or damaged. Get a new copy")
            stream.read(2**20)  # reaches a compressed file's own checksum
            yield from (_linked_member(tar, link) for link in links)


def _linked_member(
    tar: tarfile.TarFile, link: tarfile.TarInfo
) -> tuple[str, int, IO[bytes] | None]:
    try:
        content = tar.extractfile(link)
    except (KeyError, RecursionError):
        content = None
    if content is None:
        return link.name, 0, None
    size = content.seek(0, os.SEEK_END)
    content.seek(0)
    return link.name, size, content
