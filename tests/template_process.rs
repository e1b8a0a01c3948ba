//! The real facts, read in a child whose arguments, environment and folder the test chooses.
#![cfg(target_os = "linux")]

mod allocations;

use std::fmt::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use llmdump::print::Printer;
use llmdump::template::{Expander, FileName, Process};

const IS_CHILD: &str = "LLMDUMP_TEST_CHILD";

/// Held while a test has children, since one test counts them.
static CHILDREN: Mutex<()> = Mutex::new(());

fn expand(template: &str) -> String {
    Expander::new(&Process).expand_to_string(template).unwrap()
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

#[test]
fn a_child_sees_its_own_facts() {
    const NAME: &str = "a_child_sees_its_own_facts";
    let long = "x/".repeat(20_000);
    if let Ok(started) = std::env::var(IS_CHILD) {
        return check_in_child(started.parse().unwrap(), &format!("--exact_{NAME}__{}_", long.replace('/', "_")));
    }
    let _turn = CHILDREN.lock();
    let folder = tempfile::tempdir().unwrap();
    let mut sibling = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let child = Command::new(std::env::current_exe().unwrap())
        .arg0("./my dir/chat) 1")
        .args(["--exact", NAME, "", &long, ""])
        .envs([(IS_CHILD, &*now().to_string()), ("TZ", "NPT-5:45"), ("LLMDUMP_TIME_FORMAT", "%s %z %Z")])
        .current_dir(&folder)
        .process_group(0)
        .output()
        .unwrap();
    sibling.wait().unwrap();
    // Under qemu-user the kernel cannot start the program, and `posix_spawn` exits with 127.
    if child.status.code() == Some(127) && child.stdout.is_empty() && child.stderr.is_empty() {
        return eprintln!("skipped: this test program cannot start itself here");
    }
    assert!(child.status.success(), "{}", String::from_utf8_lossy(&child.stdout));
    assert!(folder.path().join("out/chat)1").is_dir());
}

fn check_in_child(started: u64, arguments: &str) {
    assert_eq!(expand("%tag%|%arg0%|%arg1%|%arg3%/|%arg5%/|%arg6%/|"), "chat)1|mydir_chat)1|--exact|/|/||");
    assert_eq!(expand("%args%"), arguments);
    assert_eq!(expand("$env{TZ}"), "NPT-5:45");

    let (pid, parent) = (std::process::id(), std::os::unix::process::parent_id());
    // SAFETY: `getsid` has no preconditions.
    let session = unsafe { libc::getsid(0) };
    assert_eq!(expand("%pid% %ppid% %pgid% %psid%"), format!("{pid} {parent} {pid} {session}"));
    let kernel_lists_children = std::fs::exists("/proc/thread-self/children").unwrap();
    assert_eq!(expand("%psize%"), if kernel_lists_children { "2" } else { "0" });

    // The time of first use would be later than this.
    let running = now();
    std::thread::sleep(Duration::from_millis(1100));
    let launch = expand("%launch_time%");
    let (seconds, zone) = launch.split_once(' ').unwrap();
    assert!((started - 1..=running).contains(&seconds.parse().unwrap()), "{launch} {started}");
    assert_eq!(zone, "+0545 NPT");

    let mut buffer = [0; 1024];
    let path = Expander::new(&Process).compose(&FileName::new("r").folder("out/%tag%"), &mut buffer).unwrap();
    assert_eq!(path, std::env::current_dir().unwrap().join("out/chat)1/r").as_os_str().as_encoded_bytes());
}

#[test]
fn expanding_and_printing_need_no_heap_and_little_stack() {
    let work = || {
        let (mut buffer, mut text) = (vec![0; 4096], heapless::String::<64>::new());
        let before = allocations::count();
        let template = "%argt%/%arg0%/%pid%/%psize%/%nid%/%launch_time%/$env{A%rank%}";
        assert!(!Expander::new(&Process).expand(template, &mut buffer).unwrap().is_empty());
        write!(text, "{}", Printer::new(&[0.1, 5e-324])).unwrap();
        assert_eq!(text, "(len=2)[0.1, 4.94066e-324]");
        allocations::count() - before
    };
    assert_eq!(std::thread::Builder::new().stack_size(32 << 10).spawn(work).unwrap().join().unwrap(), 0);
}

#[test]
fn a_forked_child_has_its_own_id() {
    let _turn = CHILDREN.lock();
    let shows_own_id = || {
        let mut id = heapless::String::<16>::new();
        write!(id, "{}", std::process::id()).is_ok()
            && Expander::new(&Process).expand("%pid%", &mut [0; 16]) == Ok(id.as_bytes())
    };
    assert!(shows_own_id());
    let mut status = -1;
    // SAFETY: the child allocates nothing and leaves by `_exit`, and the pointer is to a whole integer.
    unsafe {
        match libc::fork() {
            0 => libc::_exit((!shows_own_id()).into()),
            child => libc::waitpid(child, &mut status, 0),
        };
    }
    assert_eq!(status, 0);
}
