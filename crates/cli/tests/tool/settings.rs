//! `set` and `status` on a host, and what they say when there is no device to talk to.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use llmdump::settings::Key;
use serde_json::json;

use crate::support::{Desk, Outcome};

#[test]
fn set_changes_only_its_own_lines() {
    let desk = Desk::new();
    desk.write("p", b"\xef\xbb\xbf DEBUG.LLM.DumpLevel = 1 \r\n# caf\xe9\r\nro.other=1\r\ndumpdata=Summary");
    let settings = &desk.json("status --props p")["settings"];
    assert_eq!(
        [&settings["level"], &settings["data"], &settings["dir"]],
        [&json!("1"), &json!("Summary"), &json!(null)]
    );
    Outcome::of(desk.command("set --level 2 --steps 0-3").env("LLMDUMP_PROPS", "p")).prints(&["Dumping is on in p"]);
    let expected =
        b"# caf\xe9\r\nro.other=1\r\ndumpdata=Summary\r\ndebug.llm.dumpsteps=0-3\r\ndebug.llm.dumplevel=2\r\n";
    assert_eq!(fs::read(desk.path("p")).unwrap(), expected);
    desk.run("set --off --props p").prints(&["Dumping is off"]);
    assert_eq!(fs::read(desk.path("p")).unwrap(), b"# caf\xe9\r\nro.other=1\r\n");
}

#[test]
fn an_edit_that_would_cost_another_setting_is_refused() {
    let desk = Desk::new();
    // What is left would start as UTF-16 does; and Ctrl-Z ends a line only for the library.
    for file in [&b"dumplevel=1\n\xfe\xff\ndumpecho=3\n"[..], b"dumplevel=1\x1adumpecho=3\n"] {
        desk.write("p", file);
        desk.run("set --level 2 --props p").fails(&["not text"]);
        assert_eq!(fs::read(desk.path("p")).unwrap(), file);
    }
}

#[test]
fn mixed_line_ends_cost_no_line() {
    let desk = Desk::new();
    desk.write("p", "ro.a=1\rdumplevel=1\rro.b=2\r\nro.c=3\n");
    desk.run("set --off --props p").prints(&["Dumping is off"]);
    assert_eq!(fs::read_to_string(desk.path("p")).unwrap(), "ro.a=1\rro.b=2\r\nro.c=3\n");
}

#[test]
fn each_setting_is_an_option_and_a_json_key_of_its_own_name() {
    let desk = Desk::new();
    for key in Key::ALL {
        let name = key.variable().trim_start_matches("LLMDUMP_").to_lowercase();
        let value =
            ["1", "tree", "full", "2x2", "last", "nan"].into_iter().find(|value| key.check(value).is_ok()).unwrap();
        assert_eq!(desk.json(&format!("set --props {name} --{name} {value}"))["settings"][&name], value);
        assert_eq!(fs::read_to_string(desk.path(&name)).unwrap(), format!("{}={value}\n", key.property()));
    }
    desk.run("set --props p --app -*:worker").prints(&["-*:worker"]);
}

#[test]
fn status_takes_a_file_or_a_device() {
    for option in ["--package com.example.chat", "--dir /data", "--serial x"] {
        Desk::new().run(&format!("status --props p {option}")).fails(&["cannot be used with"]);
    }
}

#[test]
fn a_file_in_utf16_keeps_its_settings() {
    let desk = Desk::new();
    desk.write("p", "\u{feff}dumpdir=größe\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_eq!(desk.json("set --props p --level 1")["settings"]["dir"], "größe");
}

#[test]
fn a_value_that_looks_like_a_comment_or_a_quote_reads_back() {
    let desk = Desk::new();
    for dir in ["a #b", "\"a\"", "'a' b"] {
        Outcome::of(desk.command("set --props p --dir").arg(dir)).prints(&[]);
        assert_eq!(desk.json("status --props p")["settings"]["dir"], dir);
    }
}

#[test]
fn one_bad_value_sets_none() {
    let desk = Desk::new();
    let [fits, too_long] = [91, 92].map(|length| format!("--dir {}", "x".repeat(length)));
    for (bad, why) in
        [("--steps 5-2", "rising"), ("--format zip", "recording"), (&too_long, "holds 91"), ("--app a\nb", "control")]
    {
        desk.run(&format!("set --props p --level 1 {bad}")).fails(&["nothing was set", why]);
        assert!(!desk.path("p").exists());
    }
    desk.run(&format!("set --props p {fits}")).prints(&[]);
    desk.run("set --props p --off --level 1").fails(&["--off"]);
}

#[test]
fn status_warns_of_what_a_process_will_not_follow() {
    let desk = Desk::new();
    desk.write("p", "dumplevel=1\ndumpbudget=lots\n");
    let outcome = Outcome::of(desk.command("status --props p").env("LLMDUMP_LEVEL", "0"));
    outcome.warns("dumpbudget is `lots`").warns("LLMDUMP_LEVEL is set here");
}

/// A real adbd that is built for a desktop never asks for authorization, so a script plays this part.
#[test]
fn no_adb_and_an_unauthorized_device_each_say_what_to_do() {
    let desk = Desk::new();
    let run = |line| Outcome::of(desk.command(line).env("PATH", desk.path("")));
    run("pull").fails(&["adb is not on PATH", "platform-tools"]);
    desk.write(
        "adb",
        "#!/bin/sh\necho '* daemon started successfully' >&2; echo 'adb: device unauthorized.' >&2; exit 1\n",
    );
    fs::set_permissions(desk.path("adb"), fs::Permissions::from_mode(0o755)).unwrap();
    run("set --level 1").fails(&["device unauthorized", "allow USB debugging"]);
}
