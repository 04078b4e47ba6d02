"""A broker with a skill registry, and sources to feed it."""

import io
import tarfile
import warnings
import zipfile

from harness import Case

SKILL = "---\nname: pdf\ndescription: Fills forms, à la carte\n---\n# PDF\n\nRun scripts/fill.\n"
FILES = {"SKILL.md": SKILL.encode(), "scripts/fill": b"#!/bin/sh\necho filled\n", "références/été.txt": b"a\r\n\0b"}
STORED = {path: (content, 0o755 if path == "scripts/fill" else 0o644) for path, content in FILES.items()}


def named(name, description="Does things"):
    return f"---\nname: {name}\ndescription: {description}\n---\nBody\n"


class UnflaggedEntry(zipfile.ZipInfo):
    """With its name in `encoding`, and no flag that says so."""

    __slots__ = ("encoding",)

    def _encodeFilenameFlags(self):
        return self.filename.encode(self.encoding), self.flag_bits


def zip_of(files, encoding=None):
    """As Windows makes them, with no modes. `files` is a dict or a list of pairs."""
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive, warnings.catch_warnings(action="ignore"):
        for path, content in files.items() if isinstance(files, dict) else files:
            entry = UnflaggedEntry(path) if encoding else zipfile.ZipInfo(path)
            if encoding:
                entry.encoding = encoding
            entry.create_system, entry.external_attr = 0, 0x20
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED, 1)
    return output.getvalue()


def tar_of(files, compression="", **options):
    """A file's content may be a pair of a tar type and a link's target."""
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode=f"w:{compression}", **options) as archive:
        for path, content in files.items():
            entry = tarfile.TarInfo(path)
            if isinstance(content, tuple):
                (entry.type, entry.linkname), content = content, b""
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return output.getvalue()


class SkillCase(Case):
    def setUp(self):
        super().setUp()
        self.serve()
        self.skills = self.broker.data / "skills"

    def call(self, method, **params):
        return self.broker.call(method, params, session=None, protocol=2)

    def folder(self, name, files):
        for path, content in files.items():
            self.write(f"{name}/{path}", content)
        return self.directory / name

    def source(self, source):
        """Bytes go to a file whose name says nothing of its kind."""
        return self.write("upload.bin", source) if isinstance(source, bytes) else source

    def add(self, source, *options):
        return self.shoal_json("skill add", self.source(source), *options)

    def names(self, *options):
        return [skill["name"] for skill in self.shoal_json("skill ls", *options)]

    def stored(self, name):
        (root,) = self.skills.glob(f"*/{name}")
        paths = [root, *root.rglob("*")]
        self.assertFalse([path for path in paths if path.is_symlink()])
        self.assertEqual({path.stat().st_mode & 0o7777 for path in paths if path.is_dir()}, {0o755})
        files = [path for path in paths if not path.is_dir()]
        return {str(path.relative_to(root)): (path.read_bytes(), path.stat().st_mode & 0o7777) for path in files}

    def footprint(self):
        return sorted([*self.skills.glob("*"), *self.broker.data.glob("transfers/*")]), self.call("skill.list")

    def assert_refused(self, source, words, *options, code=2):
        before = self.footprint()
        errors = self.shoal("skill", "add", self.source(source), *options, code=code).stderr
        self.assertIn(words, errors)
        self.assertEqual(self.footprint(), before)
        return errors
