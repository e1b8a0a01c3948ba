"""The minimal archive's object code under an app's uid and name: where its dumps go, and the privacy rule."""

from phone import DEFAULT_FOLDER, DIR, PhoneTest

PACKAGE = "com.example.chat"
APP = 10123
CACHE = f"/data/user/0/{PACKAGE}/cache"
IN_CACHE = f"{CACHE}/llm_dump"


class AppTest(PhoneTest):
    def setUp(self):
        super().setUp()
        self.install(f"/data/user/0/{PACKAGE}", APP)
        self.make_folder("/sdcard", 0, 0o777)
        self.set(level="1")

    def install(self, data_folder, uid):
        self.make_folder(data_folder, uid)
        self.make_folder(f"{data_folder}/cache", uid)

    def start_app(self, name=PACKAGE, uid=APP, **environment):
        return self.start(name, uid, "app_process64", **environment)


class Folders(AppTest):
    def test_dumps_go_to_the_cache_and_the_log_says_so(self):
        app = self.start_app()
        app.ask("prompt", 0, "secret")
        prompt = self.path(f"{IN_CACHE}/prompt/text.txt")
        self.assertEqual((prompt.read_text(), prompt.stat().st_mode & 0o777), ("secret", 0o600))
        self.assertEqual(app.log(), [f"I/llmdump: dumping to {IN_CACHE}"])

    def test_a_secondary_user(self):
        uid = 10 * 100_000 + APP
        self.install(f"/data/user/10/{PACKAGE}", uid)
        self.assertEqual(self.start_app(uid=uid).folder_of_a_dump(), f"/data/user/10/{PACKAGE}/cache/llm_dump")

    def test_other_processes_of_the_app(self):
        self.install(f"/data/user/0/{PACKAGE}.worker", APP + 1)
        for name in [f"{PACKAGE}:llm", f"{PACKAGE}:com.example.Service:0", f"{PACKAGE}.worker"]:
            app = self.start_app(name)
            self.assertEqual(app.folder_of_a_dump(), IN_CACHE, name)
            app.finish()

    def test_tmpdir_serves_where_the_name_does_not(self):
        adopted = "/mnt/expand/57f8f4bc/user/0/com.example.moved"
        self.install(adopted, APP)
        app = self.start_app("com.example.moved", TMPDIR=f"{adopted}/cache")
        self.assertEqual(app.folder_of_a_dump(), f"{adopted}/cache/llm_dump")
        self.assertEqual(self.start("libserver.so", APP, TMPDIR=CACHE).folder_of_a_dump(), IN_CACHE)

    def test_a_program_in_a_terminal_dumps_into_the_terminals_cache(self):
        termux = "/data/data/com.termux"
        self.install(termux, APP + 1)
        self.set(dir="/sdcard/dump")
        for variables in [{"TMPDIR": f"{termux}/files/usr/tmp"}, {"TMPDIR": "/tmp", "HOME": f"{termux}/files/home"}]:
            program = self.start("llama-cli", APP + 1, **variables)
            self.assertEqual(program.folder_of_a_dump(), f"{termux}/cache/llm_dump")
            program.finish()
        self.assertEqual(self.start("llama-cli", APP, HOME=f"{termux}/files/home").folder_of_a_dump(), "")

    def test_it_warns_once_when_android_may_empty_the_cache(self):
        app = self.start_app()
        app.folder_of_a_dump(0)
        self.fill_storage(0.78)
        app.folder_of_a_dump(1)
        self.assertEqual(app.log("may empty"), [])
        self.fill_storage(0.82)
        self.assertEqual([app.folder_of_a_dump(step) for step in [2, 3]], [IN_CACHE] * 2)
        self.assertEqual(len(app.log("may empty")), 1)

        elsewhere = self.start_app()
        elsewhere.ask("pin", DIR, "/sdcard/dump")
        self.assertEqual((elsewhere.folder_of_a_dump(), elsewhere.log("may empty")), ("/sdcard/dump", []))

    def test_a_cache_folder_that_was_cleared_is_made_again(self):
        self.path(CACHE).rmdir()
        self.assertEqual(self.start_app().folder_of_a_dump(), IN_CACHE)

    def test_an_isolated_process_has_no_folder_and_says_so_once(self):
        app = self.start_app(f"{PACKAGE}:isolated", 99001, TMPDIR="/sdcard/cache")
        self.assertEqual((app.folder_of_a_dump(0), app.folder_of_a_dump(1)), ("", ""))
        [complaint] = app.log()
        self.assertIn("must set dumpdir", complaint)

    def test_dumpapp_chooses_the_process(self):
        self.set(app="com.example.*:llm")
        self.assertEqual(self.start_app().level_at_next_step(), 0)
        self.assertEqual(self.start_app(f"{PACKAGE}:llm").level_at_next_step(), 1)


class Privacy(AppTest):
    def test_a_property_cannot_send_dumps_out(self):
        self.make_folder(f"{CACHE}2", APP)
        for folder in ["/sdcard/dump", "../files", f"{CACHE}/../files", f"{CACHE}2", "/sdcard/%tag%", "%env{TOKEN}%"]:
            self.set(dir=folder)
            app = self.start_app(TOKEN="secret")
            self.assertEqual(app.folder_of_a_dump(), IN_CACHE, folder)
            self.assertEqual((len(app.log("dumpdir")), app.log("secret")), (1, []))
            app.finish()
        self.assertEqual(list(self.path("/sdcard").iterdir()), [])

    def test_nor_can_one_that_is_set_during_the_run(self):
        app = self.start_app()
        app.folder_of_a_dump(0)
        self.set(dir="/sdcard/dump")
        self.assertEqual(app.folder_of_a_dump(1), IN_CACHE)

    def test_a_default_folder_that_anyone_may_write_is_not_used(self):
        self.make_folder(DEFAULT_FOLDER, 0, 0o777)
        self.assertEqual(self.start_app().folder_of_a_dump(), IN_CACHE)

    def test_a_property_may_choose_within_the_cache(self):
        app = self.start_app()
        for step, (setting, folder) in enumerate([("a/%tag%", f"{CACHE}/a/{PACKAGE}"), (f"{CACHE}/b", f"{CACHE}/b")]):
            self.set(dir=setting)
            self.assertEqual(app.folder_of_a_dump(step), folder)

    def test_an_app_with_a_system_uid_is_held_to_it_too(self):
        self.install("/data/user/0/com.maker.assistant", 1000)
        self.set(dir="/sdcard/dump")
        folder = self.start_app("com.maker.assistant", 1000).folder_of_a_dump()
        self.assertEqual(folder, "/data/user/0/com.maker.assistant/cache/llm_dump")

    def test_a_process_that_becomes_an_app_after_a_fork_is_held_to_it_too(self):
        self.set(dir="/sdcard/dump")
        app = self.start_app(uid=0)
        app.ask("step")
        app.ask("fork", APP)
        self.assertEqual(app.folder_of_a_dump(), IN_CACHE)

    def test_java_that_the_shell_starts_is_no_app(self):
        self.assertEqual(self.start_app("app_process", 2000).folder_of_a_dump(), DEFAULT_FOLDER)

    def test_the_program_may_choose_any_folder(self):
        app = self.start_app()
        app.ask("pin", DIR, "/sdcard/dump")
        self.assertEqual(app.folder_of_a_dump(), "/sdcard/dump")

    def test_the_program_may_opt_in_and_out_again(self):
        app = self.start_app()
        app.ask("allow", 1)
        self.assertEqual(app.folder_of_a_dump(0), IN_CACHE)
        self.set(dir="/sdcard/dump")
        self.assertEqual(app.folder_of_a_dump(1), "/sdcard/dump")
        app.ask("allow", 0)
        self.assertEqual(app.folder_of_a_dump(2), IN_CACHE)
