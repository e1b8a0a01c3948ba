"""A smoke test of the full archive, with Debian's liblog. Its `std` expects bionic, so this stays on simple paths."""

from phone import DEFAULT_FOLDER, ECHO, OUTPUT
from test_apps import AppTest


class Full(AppTest):
    probe_name = "probe-full"

    def test_a_line_reaches_liblog(self):
        probe = self.start()
        probe.folder_of_a_dump()
        [line] = probe.log()
        self.assertRegex(line, f"^llmdump I .* dumping to {DEFAULT_FOLDER}$")

    def test_each_dump_is_one_trace_section(self):
        probe = self.start()
        self.assertEqual([probe.ask("dump", OUTPUT, name) == "0" for name in ["a", "../b", "c"]], [True, False, True])
        calls = probe.calls()
        self.assertEqual((calls["sections_begun"], calls["sections_ended"]), (3, 3))
        self.set(level="0")
        probe.folder_of_a_dump(1)
        self.assertNotIn("sections_begun", probe.calls())

    def test_another_rust_library_links_beside_it_and_keeps_its_logger(self):
        probe = self.start()
        self.assertEqual(probe.ask("rust_app"), "1")
        [line] = probe.log()
        self.assertRegex(line, "^llmdump I .* dumping to /data/local/tmp/before$")
        self.assertEqual(probe.folder_of_a_dump(), DEFAULT_FOLDER)

    def test_a_property_cannot_echo_an_apps_prompt(self):
        self.set(echo="3")
        app = self.start_app()
        app.ask("prompt", 0, "first secret")
        self.assertEqual((app.log("secret"), len(app.log("dumpecho is ignored"))), ([], 1))
        app.ask("allow", 1)
        app.ask("prompt", 0, "second secret")
        self.assertEqual(len(app.log("second secret")), 1)

    def test_the_program_can(self):
        app = self.start_app()
        app.ask("pin", ECHO, "3")
        app.ask("prompt", 0, "secret")
        self.assertEqual(len(app.log("secret")), 1)
