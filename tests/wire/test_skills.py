"""The skill registry, front matter, and archives."""

import fcntl
import os
import tarfile
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import yaml
from harness import CLEAN_ENVIRONMENT, KEY, SHOAL
from skill_case import FILES, SKILL, STORED, SkillCase, named, tar_of, zip_of

HEADERS = {
    "folded": "name: pdf\ndescription: >-\n  Fills in forms.\n  Use when: a PDF has fields.\n",
    "literal": "name: pdf\ndescription: |\n  One: two\n  ---\n    three\nlicense: MIT\n",
    "wrapped": "description: Fills in\n  forms # and no more\nname: pdf\n",
    "quoted": 'name: \'pdf\'\ndescription: "Use when: \\"asked\\" \\u00e9\n  or \U0001f600"\n',
    "flow": "{name: pdf, description: 'it''s', metadata: {name: other}}\n",
    "alias": "summary: &text Fills\nname: pdf\ndescription: *text\n",
}
SAVED = {
    "plain": lambda text: text.encode(),
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16BE, no mark": lambda text: text.encode("utf-16-be"),
    "blank lines first": lambda text: ("\n \n--- " + text[3:]).encode(),
}


def renamed(rename, files=FILES):
    return {rename(path): content for path, content in files.items()}


class FrontMatter(SkillCase):
    def header(self, name):
        return yaml.safe_load(self.stored(name)["SKILL.md"][0].split(b"\n---\n")[0])

    def test_s2_name_and_description_are_what_a_yaml_library_reads(self):
        for style, header in HEADERS.items():
            expected, text = yaml.safe_load(header), f"---\n{header}---\n# Body\n"
            for form, save in SAVED.items():
                with self.subTest(style=style, form=form):
                    (skill,) = self.add(save(text), "--replace")
                    self.assertEqual((skill["name"], skill["description"]), (expected["name"], expected["description"]))
                    self.assertEqual(self.stored("pdf"), {"SKILL.md": (text.encode(), 0o644)})

    def test_s2_an_error_gives_the_line_that_a_yaml_library_gives(self):
        for header in [
            "name: a\ndescription: Use when: asked\n",
            "name: a\nb:\n\t- c\n",
            "name: *none\n",
            "a: [b\nc: d\n",
        ]:
            with self.subTest(header=header), self.assertRaises(yaml.MarkedYAMLError) as caught:
                yaml.safe_load(header)
            line = caught.exception.problem_mark.line + 3
            self.assert_refused(zip_of({"a/SKILL.md": f"\n---\n{header}---\n"}), f"a/SKILL.md: line {line}: ")

    def test_what_agents_could_not_read_is_refused_with_its_line(self):
        for text, words in [
            (b"---\nname: a\n", "line 1: the front matter has no line of ---"),
            (b"---\n- a\n---\n", "line 2: the front matter must have"),
            (b"---\nname: a\nname: b\n---\n", "line 3: 'name' is given twice"),
            (b"---\nname: a\ndescription: [todo]\n---\n", "line 3: 'description' must be text"),
            (b"---\n\nname: ../a\n---\n", "line 3: the name '../a' must be"),
            (b"---\nname: " + b"a" * 65 + b"\n---\n", "line 2: the name"),
            (b"---\nname: a\ndescription: caf\xe9\n---\n", "line 3: this is not UTF-8"),
            (b"---\na: " + b"[" * 9000 + b"\n---\n", "line 2: nested more than"),
            (b"---\nname: a\0\n---\n", "line 2: a NUL byte"),
            (b"---\nname: a\n--- # end\nBody\n---\n", "line 3: the line that ends the front matter"),
            (b"\n", "the file is empty"),
        ]:
            with self.subTest(words=words):
                self.assert_refused(text, words)
        self.assert_refused(named("a", "x" * 4097).encode(), "line 3: a description may have", code=1)

    def test_overrides_reach_the_stored_file_and_keep_its_other_keys(self):
        text = "---\nName: pdf\nallowed-tools: [Read]\nmetadata:\n  version: '1.0'\nnotes: |+\n  kept\n\n---\nBody\n"
        description = 'Says: "no"\n---\n# more'
        self.add(text.encode(), "--name", "123", "--description", description)
        others = {"allowed-tools": ["Read"], "metadata": {"version": "1.0"}, "notes": "kept\n\n"}
        self.assertEqual(self.header("123"), {"name": "123", "description": description, **others})
        self.assertTrue(self.stored("123")["SKILL.md"][0].endswith(b"\n---\nBody\n"))

    def test_agents_always_get_a_name_and_a_description_that_fits(self):
        self.assertEqual(self.add(self.write("notes.md", "\n# Take notes\n"))[0]["description"], "")
        self.assertEqual(self.header("notes"), {"name": "notes", "description": "Take notes"})
        self.add(self.write("हिन्दी/skill.md", "---\ndescription: " + "é" * 1500 + "\n---"))
        self.assertEqual(self.header("हिन्दी"), {"name": "हिन्दी", "description": "é" * 1024})
        self.assertEqual(self.call("skill.get", skill="हिन्दी")["description"], "é" * 1500)
        bare = zip_of({"top/a.txt": "a", "top/b.txt": "b"})
        self.assert_refused(bare, "no SKILL.md")
        self.add(bare, "--name", "bare")
        self.assertEqual(self.header("bare"), {"name": "bare", "description": "bare"})
        self.assertEqual(sorted(self.stored("bare")), ["SKILL.md", "a.txt", "b.txt"])


class Archives(SkillCase):
    def test_every_way_of_packing_gives_the_same_skill(self):
        litter = {".DS_Store": b"x", "._SKILL.md": b"\0\5", ".git/config": b"", "scripts/Thumbs.db": b""}
        folder = self.folder("pdf", FILES | litter)
        self.execute("zip", "-qr", "top.zip", "pdf")
        self.execute("zip", "-qrD", "../flat.zip", ".", cwd=folder, env={**CLEAN_ENVIRONMENT, "LC_ALL": "C.UTF-8"})
        self.execute("tar", "-cf", "../dot.tar", ".", cwd=folder)
        decomposed = renamed(lambda path: "pdf/" + unicodedata.normalize("NFD", path))
        sources = {
            "folder": folder,
            **{name: self.directory / name for name in ("top.zip", "flat.zip", "dot.tar")},
            "zip to a pipe": self.execute("zip", "-qr", "-", "pdf", text=False).stdout,
            "Finder": zip_of(decomposed | {"__MACOSX/pdf/._SKILL.md": b"\0", ".DS_Store": b""}, "utf-8"),
            "decomposed, flagged": zip_of(decomposed),
            "Explorer": zip_of(FILES, "cp437"),
            "PowerShell": zip_of({"pdf\\scripts\\": b""} | renamed(lambda path: "pdf\\" + path.replace("/", "\\"))),
            "lower case": zip_of(renamed(lambda path: "./" + path.replace("SKILL.md", "skill.MD"))),
            "Notepad": zip_of(FILES | {"SKILL.md": SAVED["UTF-16"](SKILL)}),
            "Latin-1 tar": tar_of(FILES, format=tarfile.GNU_FORMAT, encoding="latin-1"),
            **{kind: tar_of(decomposed, kind) for kind in ("gz", "bz2", "xz")},
        }
        for kind, source in sources.items():
            with self.subTest(kind=kind):
                self.assertEqual([skill["name"] for skill in self.add(source, "--replace")], ["pdf"])
                self.assertEqual(self.stored("pdf"), STORED)
        self.assertEqual(len(self.footprint()[0]), 1)

    def test_executable_bits_stay_and_inner_links_become_copies(self):
        folder = self.folder("pdf", {"README.md": SKILL, "bin/tool": b"\x7fELF"})
        (folder / "bin/tool").chmod(0o4700)
        for link, target in {"SKILL.md": "README.md", "tools": "bin", "bin/alias": "../bin/tool"}.items():
            (folder / link).symlink_to(target)
        os.link(folder / "bin/tool", folder / "hard")
        self.execute("zip", "-qry", "links.zip", "pdf")
        self.execute("tar", "-cf", "links.tar", "pdf")
        expected = dict.fromkeys(["bin/tool", "bin/alias", "tools/tool", "tools/alias", "hard"], (b"\x7fELF", 0o755))
        expected |= dict.fromkeys(["SKILL.md", "README.md"], STORED["SKILL.md"])
        for source in ("pdf", "links.zip", "links.tar"):
            self.add(source, "--replace")
            self.assertEqual(self.stored("pdf"), expected, source)

    def test_each_of_several_skills_is_added_or_none(self):
        files = {"README.md": "x", "all/a/SKILL.md": named("a"), "all/a/example/SKILL.md": named("inner")}
        files |= {"all/a-b/skill.md": "No header", "b/SKILL.md": named("b")}
        self.assert_refused(zip_of(files), "there are 3", "--name", "one")
        self.assert_refused(zip_of(files | {"c/SKILL.md": named("a")}), "both called 'a'")
        self.assert_refused(zip_of(files | {"c/SKILL.md": "---\n"}), "c/SKILL.md: line 1")
        self.add(named("b").encode())
        self.assert_refused(zip_of(files), "there is a skill 'b' already", code=1)
        self.add(self.folder("set", files), "--replace")
        self.assertEqual(sorted(self.names()), ["a", "a-b", "b"])
        self.assertEqual(sorted(self.stored("a")), ["SKILL.md", "example/SKILL.md"])

    def test_a_source_that_escapes_its_root_is_refused(self):
        outside = self.write("outside", "mine")
        for path in ["../x", "a/../../x", "..\\x", str(outside), "C:\\x", "c:x", "\\\\host\\x", "__MACOSX/../../x"]:
            for pack in (zip_of, tar_of):
                with self.subTest(path=path, pack=pack.__name__):
                    self.assert_refused(pack(FILES | {path: b"x"}), "leads outside")
        for kind in (tarfile.SYMTYPE, tarfile.LNKTYPE):
            for target in (str(outside), "../../../outside"):
                self.assert_refused(tar_of(FILES | {"a/link": (kind, target)}), "the link 'a/link' leads outside")
        folder = self.folder("pdf", FILES)
        (folder / "link").symlink_to("../outside")
        self.assert_refused(folder, "leads outside")
        self.assertEqual(outside.read_text(), "mine")

    def test_a_damaged_or_odd_source_is_refused(self):
        self.execute("zip", "-qrP", "password", "locked.zip", self.folder("pdf", FILES).name)
        self.assert_refused("locked.zip", "password", code=1)
        self.assert_refused("absent.zip", "absent.zip: No such file", code=1)
        whole = zip_of(FILES)
        for source, words in [
            (whole[:-30], "cut short"),
            (whole[:45] + b"damage" + whole[51:], "cannot read the archive"),
            (tar_of(FILES | {"big": bytes(9000)})[:8000], "cannot read the archive"),
            (b"\x89PNG\r\n\x1a\n\0\0", "not a ZIP file"),
            (zip_of({".DS_Store": ""}), "holds no file"),
            (zip_of([*FILES.items(), ("scripts/fill", "other")]), "clashes"),
            (zip_of([*FILES.items(), ("SKILL.md", SKILL)]), "clashes"),
            (zip_of(FILES | {"scripts": "a file"}), "clashes"),
            (tar_of(FILES | {"pipe": (tarfile.FIFOTYPE, "")}), "a pipe"),
            (tar_of(FILES | {"link": (tarfile.SYMTYPE, "absent")}), "leads to no file"),
            (tar_of(FILES | {"scripts/loop": (tarfile.SYMTYPE, ".")}), "in a circle"),
        ]:
            with self.subTest(words=words):
                self.assert_refused(source, words)

    def test_a_source_past_a_limit_is_refused(self):
        copies = {f"copy{index}": (tarfile.SYMTYPE, "big") for index in range(256)}
        for source, words in [
            (zip_of(FILES | {"._big": bytes(256 << 20)}), "256 MiB"),
            (tar_of(FILES | {"big": bytes(1 << 20)} | copies, "gz"), "256 MiB"),
            (zip_of(FILES | {f"{index}/": "" for index in range(20000)}), "20000 files"),
            (zip_of(FILES | {"a/" * 32 + "b": ""}), "32 levels"),
            (zip_of({"SKILL.md": SKILL + "x" * (1 << 20)}), "1 MiB"),
            (zip_of({f"s{index}/SKILL.md": "x" for index in range(201)}), "200 skills"),
        ]:
            with self.subTest(words=words):
                self.assert_refused(source, words, code=1)


class Registry(SkillCase):
    def test_a_skill_keeps_its_id_through_changes_and_a_crash(self):
        (added,) = self.add(zip_of(FILES))
        self.add(named("other").encode())
        self.refusal("name_in_use", self.call, "skill.update", skill="pdf", name="other")
        self.refusal("invalid_params", self.call, "skill.update", skill="pdf", name="a/b")
        changed = self.shoal_json("skill edit", added["id"], "--name", "forms")
        self.assertEqual(changed, added | {"name": "forms", "updatedAt": changed["updatedAt"]})
        self.assertGreater(changed["updatedAt"], added["updatedAt"])
        self.broker.crash(redis_too=True)
        self.assertIn(added["id"], self.shoal("skill", "show", "forms").stdout)
        self.assertEqual(self.names(), ["other", "forms"])
        files = self.stored("forms")
        self.assertIn(b'name: "forms"', files["SKILL.md"][0])
        self.assertEqual(files | {"SKILL.md": STORED["SKILL.md"]}, STORED)
        (replaced,) = self.add(named("forms").encode(), "--replace")
        self.assertEqual((replaced["id"], replaced["createdAt"]), (added["id"], added["createdAt"]))
        self.assertIn("the skills are forms, other", self.shoal("skill", "rm", "pdf", code=1).stderr)
        self.shoal("skill", "rm", "forms")
        self.assertEqual([path.name for path in self.skills.glob("*/*")], ["other"])
        events = self.call("events.read", sessionId="@skills", types="skill.*")["events"]
        story = ["added pdf", "added other", "updated forms", "updated forms", "removed forms"]
        self.assertEqual([f"{event['type'][6:]} {event['name']}" for event in events], story)

    def test_search_and_pages_go_newest_first(self):
        self.assertEqual(self.call("skill.list"), {"skills": [], "total": 0})
        self.add(zip_of({f"s{index:03}/SKILL.md": named(f"s{index:03}") for index in range(200)}))
        self.add(named("summer", "Pour l'ÉTÉ, 100%").encode())
        self.assertEqual(self.names(), ["summer"] + [f"s{index:03}" for index in reversed(range(200))])
        self.assertEqual(self.names("--search", "e\u0301té"), ["summer"])
        self.assertEqual(self.names("--search", "%"), ["summer"])
        self.assertEqual(self.names("--search", "S01", "--after", 1, "--limit", 2), ["s018", "s017"])
        page = self.call("skill.list", search="s01", offset=9, limit=5)
        self.assertEqual(([skill["name"] for skill in page["skills"]], page["total"]), (["s010"], 10))

    def test_one_of_racing_adds_gets_the_name(self):
        source = self.write("pdf.zip", zip_of(FILES))
        racers = [self.launch(SHOAL, "skill", "add", source) for _ in range(6)]
        with ThreadPoolExecutor() as pool:
            errors = list(pool.map(lambda racer: racer.communicate()[1], racers))
        self.assertEqual(sorted(errors), [""] + ["shoal: there is a skill 'pdf' already; --replace replaces it\n"] * 5)
        self.assertEqual((self.stored("pdf"), len(self.footprint()[0])), (STORED, 1))

    def test_files_that_somebody_has_locked_outlive_their_record(self):
        self.add(zip_of(FILES))
        lock = os.open(next(self.skills.iterdir()), os.O_RDONLY)
        self.addCleanup(os.close, lock)
        fcntl.flock(lock, fcntl.LOCK_SH)
        self.shoal("skill", "rm", "pdf")
        self.assertEqual((self.names(), self.stored("pdf")), ([], STORED))

    def test_it_takes_the_api_key_and_no_access_to_the_data_directory(self):
        remote = {**CLEAN_ENVIRONMENT, "SHOAL_URL": self.broker.url, "SHOAL_API_KEY": KEY, "HOME": str(self.directory)}
        noise = os.urandom(1500000)
        self.shoal("skill", "add", self.folder("pdf", FILES | {"noise": noise}), env=remote)
        self.assertEqual(self.stored("pdf")["noise"][0], noise)
        agent = self.broker.join("a", token=self.broker.team("a").tokens["a"])
        for method in ("add", "list", "get", "update", "remove"):
            self.refusal("forbidden", agent.call, f"skill.{method}", skill="pdf")
