//! Makes the files under `$DEVICE_ROOT` behave as a phone's: mksh, toybox, an unprivileged shell and `run-as`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard};

pub const SHELL: u32 = 2000;
pub const APP: u32 = 10123;

/// All that scripts may call. Android 6 has them too, but for `flock`.
const TOYBOX: &str = "cat du find flock ls md5sum printf rm rmdir stat tail tar wc";

const SH: &str = r#"[ "$(/usr/bin/id -u)" != 0 ] || [ -e /rooted ] ||
  exec /usr/bin/setpriv --reuid=2000 --regid=2000 --clear-groups /system/bin/sh "$@"
PATH=/system/bin exec /usr/bin/mksh "$@""#;
const GETPROP: &str = r#"cat "/properties/$1" 2>/dev/null; echo"#;
const SETPROP: &str = r#"[ $# = 2 ] && printf %s "$2" >"/properties/$1" && echo "$1" >>/properties/log"#;
const RUN_AS: &str = r#"case $1 in
  com.example.chat) cd /data/data/com.example.chat ;;
  com.example.release) echo "run-as: package not debuggable: $1" >&2; exit 1 ;;
  *) echo "run-as: unknown package: $1" >&2; exit 1 ;;
esac
shift
exec setpriv --reuid=10123 --regid=10123 --clear-groups "$@""#;

/// There is one device, so tests take turns.
pub struct Phone {
    root: PathBuf,
    _turn: MutexGuard<'static, ()>,
}

impl Phone {
    pub fn reset() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let root = std::env::var_os("DEVICE_ROOT").expect("run through .ci/steps/60-tool.sh");
        let phone = Self { root: root.into(), _turn: turn };
        for folder in ["data", "properties", "system/bin"] {
            let _ = fs::remove_dir_all(phone.path(folder));
        }
        let _ = fs::remove_file(phone.path("rooted"));
        for (folder, owner) in
            [("data/local/tmp", SHELL), ("data/data/com.example.chat", APP), ("properties", SHELL), ("system/bin", 0)]
        {
            fs::create_dir_all(phone.path(folder)).unwrap();
            phone.give(folder, owner);
        }
        // To try another version of toybox, name its binary.
        let toybox = std::env::var_os("LLMDUMP_TEST_TOYBOX").unwrap_or("/usr/bin/toybox".into());
        fs::copy(&toybox, phone.path("system/bin/toybox")).unwrap();
        let offered = String::from_utf8(Command::new(toybox).output().unwrap().stdout).unwrap();
        for command in TOYBOX.split(' ').filter(|command| offered.split_whitespace().any(|name| name == *command)) {
            symlink("toybox", phone.path("system/bin").join(command)).unwrap();
        }
        // Android 6 takes these two from BSD.
        for command in ["dd", "grep"] {
            symlink(Path::new("/usr/bin").join(command), phone.path("system/bin").join(command)).unwrap();
        }
        for (name, script) in [("sh", SH), ("getprop", GETPROP), ("setprop", SETPROP), ("run-as", RUN_AS)] {
            phone.install(name, script);
        }
        phone
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    pub fn install(&self, name: &str, script: &str) {
        write_script(&self.path("system/bin").join(name), script);
    }

    pub fn give(&self, path: &str, owner: u32) {
        // A live run's temporary files may vanish meanwhile, so the status says little.
        Command::new("chown").arg("-hR").arg(format!("{owner}:{owner}")).arg(self.path(path)).status().unwrap();
    }

    /// As after `adb root`.
    pub fn root(&self) {
        fs::write(self.path("rooted"), "").unwrap();
    }
}

pub fn write_script(path: &Path, script: &str) {
    let _ = fs::remove_file(path);
    fs::write(path, format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}
