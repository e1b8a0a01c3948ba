"""The minimal archive's object code against the stand-in for bionic's properties."""

import json
import struct

from phone import CACHE, DEFAULT_FOLDER, INPUTS, LEVEL, OUTPUT, PhoneTest

SETTINGS = [
    "level",
    "dir",
    "format",
    "data",
    "steps",
    "chunks",
    "names",
    "kv",
    "budget",
    "echo",
    "app",
    "keep",
    "until",
]
VALUES = struct.pack("<4f", 0, 1, 2, 1000)


class Switching(PhoneTest):
    def test_absent_properties_mean_off(self):
        probe = self.start()
        probe.ask("prompt", 0, "Hello")
        self.assertEqual(probe.folder_of_a_dump(), "")
        probe.finish()
        self.assertEqual((probe.log(), list(self.path("/data/local/tmp").iterdir())), ([], []))

    def test_an_area_that_is_not_initialised_means_off(self):
        self.path("/dev/__properties__").unlink()
        self.assertEqual(self.start().level_at_next_step(), 0)

    def test_a_late_property_and_its_changes_act_at_the_next_step(self):
        probe = self.start()
        for step, level in enumerate(["1", "2", "0", "1", "", "1"]):
            probe.ask("step", step)
            self.set(level=level)
            probe.ask("dump", INPUTS, "a")
            probe.ask("dump", CACHE, "b")
        expected = ["1/a.npy", "2/a.npy", "2/chunk_0/cache_outputs/b.npy", "4/a.npy"]
        self.assertEqual(self.files(f"{DEFAULT_FOLDER}/inference"), expected)
        self.assertTrue(self.path(f"{DEFAULT_FOLDER}/inference/4/a.npy").read_bytes().endswith(VALUES))
        self.assertEqual(probe.log(), [f"I/llmdump: dumping to {DEFAULT_FOLDER}"])

    def test_the_oldest_steps_are_deleted_for_the_newest(self):
        self.set(level="1", keep="last", budget="128K")
        probe = self.start()
        for step in range(60):
            probe.folder_of_a_dump(step)
        probe.finish()
        outputs = [path for path in self.files(f"{DEFAULT_FOLDER}/kept.llmdump") if path.endswith("output.npy")]
        steps = sorted(int(path.split("/")[2]) for path in outputs)
        self.assertEqual(steps, list(range(max(steps[0], 1), 60)))

    def test_a_prompt_reads_the_properties_too(self):
        probe = self.start()
        probe.ask("prompt", 0, "unseen")
        self.set(level="1")
        probe.ask("prompt", 0, "seen")
        self.assertEqual(self.path(f"{DEFAULT_FOLDER}/prompt/text.txt").read_text(), "seen")

    def test_the_program_wins_then_the_environment(self):
        self.set(level="0")
        probe = self.start(LLMDUMP_LEVEL="1")
        self.assertEqual(probe.level_at_next_step(), 1)
        probe.ask("pin", LEVEL, "2")
        self.set(level="1")
        self.assertEqual(probe.level_at_next_step(), 2)

    def test_two_processes_get_a_run_each(self):
        self.set(level="1")
        first, second = self.start(), self.start()
        self.assertEqual(first.folder_of_a_dump(), DEFAULT_FOLDER)
        self.assertRegex(second.folder_of_a_dump(), f"^{DEFAULT_FOLDER}/runs/")

    def test_no_handle_is_kept_across_a_fork(self):
        self.set(level="1")
        probe = self.start(uid=0)
        self.assertEqual(probe.level_at_next_step(), 1)
        probe.ask("fork")
        self.set(level="2")
        self.assertEqual(probe.level_at_next_step(), 2)

    def test_a_vendor_process_must_be_given_a_folder(self):
        self.set(level="1")
        self.make_folder("/data/vendor/llm", 1013)
        probe = self.start("vendor.example.llm@1.0-service", 1013)
        self.assertEqual((probe.folder_of_a_dump(0), probe.folder_of_a_dump(1)), ("", ""))
        [complaint] = probe.log()
        self.assertRegex(complaint, f"^W/llmdump: .*{DEFAULT_FOLDER}.*denied")
        self.set(dir="/data/vendor/llm")
        self.assertEqual(probe.folder_of_a_dump(2), "/data/vendor/llm")


class Cost(PhoneTest):
    def test_an_unchanged_boundary_is_one_call_and_no_system_call(self):
        for level in ["", "1"]:
            with self.subTest(level=level):
                self.set(level=level)
                trace = f"/logs/trace{level}"
                probe = self.start(QEMU_STRACE="1", QEMU_LOG_FILENAME=trace)
                probe.folder_of_a_dump()
                probe.calls()
                probe.ask("steps", 1000)
                self.assertEqual(probe.calls(), {"area_serial": 1000})
                probe.finish()
                # The trace shows a read's length: that of the one command, then of the answer's newline.
                lines = self.path(trace).read_text().splitlines()
                [asked] = [at for at, line in enumerate(lines) if " read(0," in line and line.endswith("= 12")]
                self.assertRegex(lines[asked + 1], r" write\(1,.*,1\) = 1$")

    def test_only_what_changed_is_read_and_only_what_is_absent_is_looked_up(self):
        self.set(level="1", format="tree")
        probe = self.start()
        probe.ask("step")
        probe.calls()
        after_any_change = {"area_serial": 1, "find": len(SETTINGS) - 2, "serial": 2}
        self.setprop("sys.unrelated", "1")
        probe.ask("step")
        self.assertEqual(probe.calls(), after_any_change)
        self.set(level="2")
        probe.ask("step")
        self.assertEqual(probe.calls(), after_any_change | {"read": 1})

    def test_a_site_that_is_off_calls_nothing(self):
        probe = self.start()
        probe.ask("step")
        probe.calls()
        probe.ask("dump", OUTPUT, "output")
        self.assertEqual(probe.calls(), {})


class BadValues(PhoneTest):
    def test_empty_values_are_the_defaults(self):
        self.set(**dict.fromkeys(SETTINGS, "") | {"level": " 1 "})
        probe = self.start()
        self.assertEqual(probe.folder_of_a_dump(), DEFAULT_FOLDER)
        self.assertEqual(probe.log("W/"), [])

    def test_a_value_of_91_bytes_is_read_whole(self):
        folder = "/data/local/tmp/".ljust(90, "x") + "y"
        self.set(level="1".rjust(91, "0"), dir=folder)
        self.assertEqual(self.start().folder_of_a_dump(), folder)

    def test_nonsense_is_logged_once_and_leaves_the_default(self):
        probe = self.start()
        step = 0
        for setting in SETTINGS:
            # Any text is a folder's name or a glob.
            words = [] if setting in ["dir", "names", "app"] else ["banana", "x" * 91, "%s%n\x1b[2J\n-"]
            for nonsense in [*words, b"\xff" * 91]:
                with self.subTest(setting=setting, nonsense=nonsense):
                    before = len(probe.log("W/"))
                    self.set(level="1")
                    for _ in range(2):
                        self.set(**{setting: nonsense})
                        step += 1
                        folder = probe.folder_of_a_dump(step)
                    [complaint] = probe.log("W/")[before:]
                    self.assertIn(f"debug.llm.dump{setting} ", complaint)
                    self.assertTrue(complaint.isprintable())
                    self.assertEqual(bool(self.files(f"{folder}/inference/{step}")), setting != "level")
            self.set(**{setting: ""})


class WhatMinimalHolds(PhoneTest):
    def test_templates_contexts_and_summaries(self):
        self.set(level="1", data="summary", dir="/data/local/tmp/%tag%-%pid%")
        probe = self.start()
        probe.ask("scoped", OUTPUT, "output")
        folder = f"/data/local/tmp/runtime-{probe.process.pid}"
        dump = json.loads(self.path(f"{folder}/meta/index.jsonl").read_text().splitlines()[-1])
        self.assertEqual((dump["context"]["path"], dump["summary"]["mean"]), ("attention", 250.75))

    def test_a_recording_outlives_a_kill(self):
        self.set(level="1", format="recording")
        probe = self.start()
        probe.folder_of_a_dump()
        probe.kill()
        stored = [self.path(f"{DEFAULT_FOLDER}/{file}").read_bytes() for file in self.files(DEFAULT_FOLDER)]
        self.assertEqual(self.files(DEFAULT_FOLDER), ["recording.llmdump", "recording.llmdump.tail"])
        self.assertIn(VALUES, b"".join(stored))

    def test_a_normal_exit_merges_the_tail(self):
        self.set(level="1", format="recording")
        probe = self.start()
        probe.folder_of_a_dump()
        probe.finish()
        self.assertEqual(self.files(DEFAULT_FOLDER), ["recording.llmdump"])
        self.assertIn(VALUES, self.path(f"{DEFAULT_FOLDER}/recording.llmdump").read_bytes())
