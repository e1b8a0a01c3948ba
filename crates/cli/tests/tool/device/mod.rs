//! `set`, `status` and `pull` through a real adb and adbd. `.ci/steps/60-tool.sh` runs these.

mod phone;

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use llmdump::settings::Key;
use llmdump::{Kind, Tensor, Value};
use serde_json::json;

use crate::support::{Desk, FORMATS, Outcome, dumper, files, sample};
use phone::{APP, Phone, SHELL, write_script};

const DEFAULT: &str = "data/local/tmp/llm_sdk/dump";

/// A finished run with every byte value in it, and names that a shell would act on.
fn finished_run(phone: &Phone, folder: &str, format: &str) {
    let dumper = sample(&phone.path(folder), format);
    let bytes: Vec<_> = (0..3 << 19).map(|index: u32| (index % 257) as u8).collect();
    for name in ["$(touch x) `y` 'z\"", "-rf *\n\\n", "größe"] {
        dumper.dump(Kind::Inputs, name, Value::bytes(&bytes)).unwrap();
    }
    dumper.close().unwrap();
    phone.give("data/local/tmp", SHELL);
    // Runs are told apart by the millisecond, and named by the second.
    std::thread::sleep(Duration::from_millis(5));
}

#[test]
#[ignore = "needs adbd"]
fn set_switches_the_level_last_and_off_first() {
    let (phone, desk) = (Phone::reset(), Desk::new());
    let order = || fs::read_to_string(phone.path("properties/log")).unwrap().replace("debug.llm.dump", "");
    let template = "/data/local/tmp/$env{A}/it's `x` \\n;%pid%";
    Outcome::of(desk.command("set --level 2 --steps 0-3 --dir").arg(template)).prints(&["Dumping is on"]);
    assert_eq!(fs::read_to_string(phone.path("properties/debug.llm.dumpdir")).unwrap(), template);
    desk.run("set --level 1 --chunks x").fails(&["nothing was set"]);
    assert_eq!(order(), "dir\nsteps\nlevel\n");
    assert_eq!(desk.json("status")["settings"]["level"], "2");
    assert!(desk.json("set --off")["settings"].as_object().unwrap().values().all(|value| value.is_null()));
    assert!(order().starts_with("dir\nsteps\nlevel\nlevel\n"));

    phone.install("setprop", "true");
    desk.run("set --level 1").fails(&["did not take"]);
}

#[test]
#[ignore = "needs adbd"]
fn pull_copies_byte_for_byte_and_never_overwrites() {
    for format in FORMATS {
        let (phone, desk) = (Phone::reset(), Desk::new());
        DirBuilder::new().mode(0o700).create(phone.path("data/local/tmp/unrelated")).unwrap();
        desk.run("pull").fails(&["no run", "llmdump set --level 1", "unrelated"]);
        finished_run(&phone, DEFAULT, format);
        desk.run("pull --out run").prints(&["Copied /data/local/tmp/llm_sdk/dump to run"]);
        assert!(files(&desk.path("run")) == files(&phone.path(DEFAULT)));
        desk.run("pull --out run").fails(&["never overwrites"]);
        let [first, second] = [(); 2].map(|()| desk.json("pull"));
        assert_eq!(first["out"], first["run"]["id"]);
        assert_ne!(first["out"], second["out"]);
    }
}

#[test]
#[ignore = "needs adbd"]
fn the_newest_run_is_pulled_and_removed_and_the_others_are_listed() {
    let (phone, desk) = (Phone::reset(), Desk::new());
    finished_run(&phone, DEFAULT, "tree");
    finished_run(&phone, DEFAULT, "recording");
    fs::write(phone.path(DEFAULT).join("notes"), "not ours").unwrap();
    desk.run("status").prints(&["2 runs, 9.", "MiB in all", "llm_sdk/dump/runs/"]);
    desk.run("pull --out new --remove").prints(&["removed", "Other runs", "llm_sdk/dump/runs/"]);
    desk.run("verify new/recording.llmdump").prints(&["16 dumps"]);
    let older = desk.json("status")["runs"][0]["id"].as_str().unwrap().to_owned();
    desk.run("pull --run nonsense").fails(&["no run nonsense"]);
    desk.run(&format!("pull --run {older} --out old --remove")).prints(&["removed"]);
    desk.run("verify old").prints(&["16 dumps"]);
    assert_eq!(files(&phone.path(DEFAULT)).into_values().collect::<Vec<_>>(), [b"not ours"]);
    assert_eq!(fs::read_dir(phone.path(DEFAULT).join("runs")).unwrap().count(), 0);
}

#[test]
#[ignore = "needs adbd"]
fn a_template_s_run_is_found_even_after_switching_off() {
    let (phone, desk) = (Phone::reset(), Desk::new());
    let folder = "data/dumps/it's $(a) \\c/2026-12-25_13.05";
    finished_run(&phone, folder, "tree");
    finished_run(&phone, "data/local/tmp/llama/1234", "tree");
    phone.give("data/dumps", SHELL);
    desk.run("set --dir /data/dumps/%tag%/%launch_time%").prints(&[]);
    assert_eq!(desk.json("pull --remove")["run"]["folder"], format!("/{folder}"));
    desk.run("set --off").prints(&[]);
    assert_eq!(desk.json("pull")["run"]["folder"], "/data/local/tmp/llama/1234");
}

#[test]
#[ignore = "needs adbd"]
fn an_app_s_run_is_reached_through_run_as() {
    let (phone, desk) = (Phone::reset(), Desk::new());
    let folder = "data/data/com.example.chat/cache/llm_dump";
    finished_run(&phone, folder, "tree");
    phone.give("data/data/com.example.chat", APP);
    let original = files(&phone.path(folder));
    desk.run("pull").fails(&["--package"]);
    desk.run("pull --package com.example.release").fails(&["not debuggable", "android:debuggable"]);
    desk.run("pull --package com.example.typo").fails(&["unknown package", "pm list packages"]);
    desk.run("pull --package a;b").fails(&["not a name like"]);
    desk.run("pull --package com.example.chat --out run --remove").prints(&["removed"]);
    assert!(files(&desk.path("run")) == original && files(&phone.path(folder)).is_empty());
}

#[test]
#[ignore = "needs adbd"]
fn an_app_s_run_is_found_whether_or_not_it_obeyed_dumpdir() {
    let (phone, desk) = (Phone::reset(), Desk::new());
    let (in_app, shared) = ("data/data/com.example.chat/cache/llm_dump", "data/media/0/dump");
    let runs = || desk.json("status --package com.example.chat")["runs"].as_array().unwrap().len();
    finished_run(&phone, in_app, "recording");
    phone.give("data/data/com.example.chat", APP);
    desk.run(&format!("set --dir /{in_app}")).prints(&[]);
    assert_eq!(runs(), 1);

    // Another process has obeyed it since, and the app either may or may not read that run.
    desk.run(&format!("set --dir /{shared}")).prints(&[]);
    finished_run(&phone, shared, "tree");
    for (owner, found) in [(SHELL, 1), (APP, 2)] {
        phone.give(shared, owner);
        assert_eq!(desk.json("pull --package com.example.chat")["run"]["folder"], "./cache/llm_dump");
        assert_eq!(runs(), found);
    }
    fs::remove_dir_all(phone.path(in_app)).unwrap();
    assert_eq!(desk.json("pull --package com.example.chat")["run"]["folder"], format!("/{shared}"));
}

#[test]
#[ignore = "needs adbd"]
fn files_of_another_owner_need_root() {
    for (format, closed) in [("tree", ""), ("recording", ""), ("tree", "/inference/1")] {
        let (phone, desk) = (Phone::reset(), Desk::new());
        finished_run(&phone, DEFAULT, format);
        phone.give(&format!("{DEFAULT}{closed}"), 0);
        desk.run("pull --out run").fails(&["adb root", "--package"]);
        assert_eq!(fs::read_dir(desk.path("")).unwrap().count(), 0);
        phone.root();
        desk.run("pull --out run").prints(&[]);
    }
}

#[test]
#[ignore = "needs adbd"]
fn a_live_run_gives_a_whole_copy_and_is_not_removed() {
    for format in FORMATS {
        let (phone, desk) = (Phone::reset(), Desk::new());
        phone.root();
        let (dumper, stop) = (dumper(&phone.path(DEFAULT), format), AtomicBool::new(false));
        let dump = |step: u64| {
            dumper.set_step(step);
            dumper.dump(Kind::Inputs, "x", Tensor::new(&[step as f32; 2000], &[2000])).unwrap();
        };
        dump(0);
        let pulls: Vec<_> = std::thread::scope(|scope| {
            scope.spawn(|| {
                for step in (1..20_000).take_while(|_| !stop.load(Ordering::Relaxed)) {
                    dump(step);
                    std::thread::sleep(Duration::from_millis(2));
                }
            });
            let pulls =
                (0..3).map(|copy| (dumper.status().dumps, desk.run(&format!("pull --out {copy} --remove")))).collect();
            stop.store(true, Ordering::Relaxed);
            pulls
        });
        for (copy, (dumped_before, outcome)) in pulls.iter().enumerate() {
            outcome.fails(&["stays on the device", "still being written"]);
            let verified = desk.json(&format!("verify {copy}"));
            assert!(verified["readable_count"].as_u64().unwrap() >= *dumped_before);
            let steps = desk.json(&format!("ls {copy}"))["steps"].clone();
            assert_eq!(steps["ranges"], json!([[0, steps["count"].as_u64().unwrap() - 1]]));
        }
    }
}

#[test]
#[ignore = "needs adbd"]
fn a_run_that_differs_from_its_copy_is_not_removed() {
    let (phone, desk) = (Phone::reset(), Desk::new());
    finished_run(&phone, DEFAULT, "tree");
    let link = phone.path(DEFAULT).join("prompt/link");
    std::os::unix::fs::symlink("/etc", &link).unwrap();
    let outcome = desk.run("pull --out a --remove");
    outcome.warns("skipped prompt/link").fails(&["differs from the copy"]);
    assert!(desk.path("a/prompt/link").symlink_metadata().is_err());

    fs::remove_file(link).unwrap();
    phone.install("tar", "toybox tar \"$@\" && echo more >>prompt/text.txt");
    desk.run("pull --out b --remove").fails(&["differs from the copy"]);
    fs::write(phone.path(DEFAULT).join("prompt/text.txt"), "Hello\nworld").unwrap();
    phone.install("tar", "toybox tar \"$@\"; exit 1");
    desk.run("pull --out c --remove").warns("every dump was copied").fails(&["differs from the copy"]);
    assert!(phone.path(DEFAULT).join("meta/index.jsonl").exists());
}

#[test]
#[ignore = "needs adbd"]
fn an_archive_that_is_cut_or_leads_outside_harms_nothing() {
    let (phone, desk) = (Phone::reset(), Desk::new());
    finished_run(&phone, DEFAULT, "tree");
    phone.install("tar", "/usr/bin/tar -cPf - --transform 's,^prompt/text,prompt/../../../escaped,' prompt");
    desk.run("pull --out deep/run").warns("skipped prompt/../../../escaped.txt");
    assert!(!files(&desk.path("")).keys().any(|path| path.ends_with("escaped.txt")));
    phone.install("tar", "toybox tar \"$@\" | /usr/bin/head -c 100000");
    desk.run("pull --out cut").fails(&["cut short"]);
    assert!(!desk.path("cut").exists());
}

#[test]
#[ignore = "needs adbd"]
fn a_plain_tree_is_pulled_but_never_removed() {
    let (phone, desk) = (Phone::reset(), Desk::new());
    fs::create_dir_all(phone.path(DEFAULT).join("inference/0")).unwrap();
    fs::write(phone.path(DEFAULT).join("inference/0/input_tokens.txt"), "{1, 2}").unwrap();
    desk.run("pull --remove").fails(&["another program wrote it"]);
    assert!(files(&desk.path("run")) == files(&phone.path(DEFAULT)));
}

#[test]
#[ignore = "needs adbd"]
fn a_device_with_no_shell_protocol_and_no_flock_works_too() {
    let (phone, desk) = (Phone::reset(), Desk::new());
    finished_run(&phone, DEFAULT, "tree");
    let original = files(&phone.path(DEFAULT));
    let _ = fs::remove_file(phone.path("system/bin/flock"));
    let path = std::env::var("PATH").unwrap();
    let refusal = r#"[ "$1" != shell ] || { echo "error: target doesn't support PTY args -Tt" >&2; exit 1; }"#;
    let limit = r#"[ ${#2} -lt 4000 ] || exit 1"#;
    write_script(&desk.path("adb"), &format!("{refusal}\n{limit}\nPATH='{path}' exec adb \"$@\""));
    let run = |line| Outcome::of(desk.command(line).env("PATH", desk.path("")));
    run("set --level 1").prints(&["Dumping is on"]);
    run("pull --package com.example.release").fails(&["not debuggable"]);
    run("pull --out run --remove").prints(&["removed"]);
    assert!(files(&desk.path("run")) == original && files(&phone.path(DEFAULT)).is_empty());
    let _live = sample(&phone.path(DEFAULT), "recording");
    phone.give(DEFAULT, SHELL);
    run("pull --remove").fails(&["still being written"]);
}

#[test]
#[ignore = "needs adbd"]
fn no_device_and_two_devices_each_say_what_to_do() {
    let (_phone, desk) = (Phone::reset(), Desk::new());
    let adb = |arguments: [&str; 2]| assert!(Command::new("adb").args(arguments).output().unwrap().status.success());
    let unchosen = |line: &str| Outcome::of(desk.command(line).env_remove("ANDROID_SERIAL"));
    let serial = std::env::var("ANDROID_SERIAL").unwrap();
    // The same adbd, under another name.
    let second = serial.replace("127.0.0.1", "localhost");
    adb(["connect", &second]);
    let two =
        [unchosen("status"), unchosen(&format!("status -s {second}")), desk.run("status"), desk.run("status -s typo")];
    adb(["disconnect", &second]);
    adb(["disconnect", &serial]);
    let none = unchosen("status");
    adb(["connect", &serial]);

    two[0].fails(&["more than one device", "-s SERIAL"]);
    two[1].prints(&["Dumping is off"]);
    two[2].prints(&["Dumping is off"]);
    two[3].fails(&["'typo' not found", "adb devices"]);
    none.fails(&["no devices", "USB debugging"]);
}

#[test]
#[ignore = "needs adbd"]
fn a_run_that_keeps_its_last_steps_is_pulled_while_it_gives_others_up_and_removed_once_stopped() {
    for format in FORMATS {
        let (phone, desk) = (Phone::reset(), Desk::new());
        phone.root();
        let (dumper, stop) = (dumper(&phone.path(DEFAULT), format), AtomicBool::new(false));
        dumper.pin(Key::Keep, "last").unwrap();
        dumper.pin(Key::Budget, "1M").unwrap();
        let dump = |step: u64| {
            dumper.set_step(step);
            dumper.dump(Kind::Inputs, "input_tokens", &[step]).unwrap();
            dumper.dump(Kind::Response, "logits", Tensor::new(&[step as f32; 9000], &[9000])).unwrap();
        };
        (0..50).for_each(dump);
        let pulled = std::thread::scope(|scope| {
            scope.spawn(|| {
                for step in (50..5000).take_while(|_| !stop.load(Ordering::Relaxed)) {
                    dump(step);
                    std::thread::sleep(Duration::from_millis(100));
                }
            });
            let pulled = desk.run("pull --out live");
            stop.store(true, Ordering::Relaxed);
            pulled
        });
        pulled.prints(&["still being written"]);
        desk.run("verify live").prints(&["The run is whole", "given_up"]);
        let listed = desk.json("ls live");
        let [all, gone] = ["steps", "token_only_steps"].map(|key| listed[key]["ranges"][0][1].as_u64().unwrap());
        assert!(listed["steps"]["count"] == all + 1 && all >= 49 && (20..all).contains(&gone), "{listed}");

        dumper.stop().unwrap();
        desk.run("status").prints(&["1 run,", &format!("{format} of the last steps")]);
        let original = files(&phone.path(DEFAULT));
        desk.run("pull --out stopped --remove").prints(&["removed"]);
        assert!(files(&desk.path("stopped")) == original && fs::read_dir(phone.path(DEFAULT)).unwrap().count() == 0);
    }
}
