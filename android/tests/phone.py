"""A folder laid out as a phone's, in which the probe runs under qemu with the uid and name that a test chooses.

Each process is confined to the folder by chroot, in a mount namespace of its own. That needs root. The tests mount
the folder, so run them under `unshare --mount`.
"""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

# Holds probe-minimal, probe-full, setprop and liblog.so.0; .ci/steps/81-android-emulated.sh builds them.
BUILT = Path(os.environ["LLMDUMP_ANDROID_TESTS"])

SHELL = 2000
DEFAULT_FOLDER = "/data/local/tmp/llm_sdk/dump"
INPUTS, OUTPUT, CACHE = 1, 2, 3
LEVEL, DIR, ECHO = 0, 1, 9

ENTER = """
mount --bind -o ro /usr "$0/usr" && mount -t proc proc "$0/proc" && user=$1 && shift &&
exec /usr/sbin/chroot --userspec="$user:$user" --groups= "$0" /usr/bin/env "$@"
"""


class Probe:
    """A running probe.c."""

    def __init__(self, command: list[str], log: Path) -> None:
        self.log_file = log
        with log.open("wb") as errors:
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, env={"PATH": os.defpath}
            )

    def ask(self, command: str, number: int = 0, text: str = "") -> str:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(f"{command} {number} {text}\n".encode())
        self.process.stdin.flush()
        answer = self.process.stdout.readline()
        assert answer, f"the probe died at `{command}`: {self.log()}"
        return answer.decode().removesuffix("\n")

    def level_at_next_step(self) -> int:
        self.ask("step")
        return int(self.ask("level"))

    def folder_of_a_dump(self, step: int = 0) -> str:
        """Dumps at `step`, and gives the run's folder, or nothing."""
        self.ask("step", step)
        self.ask("dump", OUTPUT, "output")
        return self.ask("folder")

    def calls(self) -> dict[str, int]:
        """How often each of the stand-in's functions was called since this was last asked, if it was."""
        return {name: count for name, count in json.loads(self.ask("calls")).items() if count}

    def log(self, holding: str = "") -> list[str]:
        return [line for line in self.log_file.read_text().splitlines() if holding in line]

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()

    def finish(self) -> None:
        """Lets it exit, if it is still running."""
        if self.process.returncode is None:
            self.process.communicate(timeout=60)
            assert self.process.returncode == 0, self.log()


class PhoneTest(unittest.TestCase):
    probe_name = "probe-minimal"

    def setUp(self) -> None:
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        # A volume of its own, so that no test depends on how full the machine's is.
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m,mode=755", "phone", self.root], check=True)
        self.addCleanup(lambda: subprocess.run(["umount", self.root], check=True))
        for folder in ["usr", "proc", "dev", "system/bin", "data/user", "logs"]:
            self.path(folder).mkdir(parents=True)
        for link in ["lib", "lib64"]:
            self.path(link).symlink_to(f"usr/{link}")
        self.path("logs").chmod(0o777)
        self.make_folder("/data/local/tmp", SHELL, 0o771)
        shutil.copy(BUILT / "liblog.so.0", self.path("system"))
        self.setprop("ro.build.version.sdk", "23")

    def path(self, on_phone: str) -> Path:
        return self.root / on_phone.lstrip("/")

    def make_folder(self, on_phone: str, uid: int, mode: int = 0o700) -> None:
        self.path(on_phone).mkdir(parents=True)
        self.path(on_phone).chmod(mode)
        os.chown(self.path(on_phone), uid, uid)

    def fill_storage(self, share: float) -> None:
        total, used, _ = shutil.disk_usage(self.root)
        with self.path("filler").open("ab") as filler:
            filler.write(bytes(int(total * share) - used))

    def files(self, on_phone: str) -> list[str]:
        folder = self.path(on_phone)
        return sorted(str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file())

    def setprop(self, name: str, value: str | bytes) -> None:
        area = {"STAND_IN_PROPERTIES": str(self.path("/dev/__properties__"))}
        subprocess.run([BUILT / "setprop", name, value], env=area, check=True)

    def set(self, **settings: str | bytes) -> None:
        for name, value in settings.items():
            self.setprop(f"debug.llm.dump{name}", value)

    def start(self, name: str = "runtime", uid: int = SHELL, program: str = "runtime", **environment: str) -> Probe:
        """Starts /system/bin/`program` as the process `name`."""
        installed = f"/system/bin/{program}"
        if not self.path(installed).exists():
            shutil.copy(BUILT / self.probe_name, self.path(installed))
        command = ["unshare", "--mount", "--propagation=private", "sh", "-c", ENTER, str(self.root), str(uid)]
        command += [f"{variable}={value}" for variable, value in environment.items()]
        command += ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", "LD_LIBRARY_PATH=/system", "-0", name]
        probe = Probe([*command, installed], self.path(f"logs/{len(self.files('logs'))}"))
        self.addCleanup(probe.finish)
        return probe
