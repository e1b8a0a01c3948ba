//! Expanding a template against `format!`, and against the length of the command line.

mod support;

use std::hint::black_box;
use std::time::Duration;

use llmdump::template::{Expander, Facts, Given, LocalTime, Process};
use support::{race, time};

const CALLS: usize = 2000;
const ROUNDS: usize = 101;

fn main() {
    let mut given = Given::new(&["./bin/train", "--epochs", "3"]);
    (given.pid, given.launch_time) = (4242, LocalTime::utc(1_709_647_629));
    for (name, facts) in [("given facts", &given as &dyn Facts), ("real facts", &Process)] {
        three_keys(name, Expander::new(facts));
    }
    long_command_line();
}

fn repeated<T>(mut work: impl FnMut() -> T) -> impl FnMut() -> Duration {
    move || time(|| (0..CALLS).for_each(|_| drop(black_box(work()))))
}

/// `format!` is handed its values, while the expander has to find them.
fn three_keys(name: &str, expander: Expander<'_>) {
    let value = |key| expander.expand_to_string(key).unwrap();
    let (tag, launch) = (value("%tag%"), value("%launch_time%"));
    let [pid, rank] = ["%pid%", "%rank%"].map(|key| value(key).parse::<u32>().unwrap());
    let compare = |template: &str, format: &dyn Fn() -> String| {
        assert_eq!(expander.expand_to_string(template).unwrap(), format());
        let mut buffer = [0; 256];
        let mut expand = repeated(|| expander.expand(black_box(template), &mut buffer).unwrap().len());
        let [ours, theirs] = race(ROUNDS, [&mut expand, &mut repeated(format)]).map(|time| time * 1e9 / CALLS as f64);
        println!(
            "{template}, {name}: {ours:.0} ns, format! {theirs:.0} ns: {:.2}x (target: at most 3x)",
            ours / theirs
        );
    };
    compare("out/%tag%/%pid%_%rank%.csv", &|| {
        format!("out/{}/{}_{}.csv", black_box(&tag), black_box(pid), black_box(rank))
    });
    compare("out/%tag%/%launch_time%/%pid%", &|| {
        format!("out/{}/{}/{}", black_box(&tag), black_box(&launch), black_box(pid))
    });
}

fn long_command_line() {
    let text = "./ a".repeat(10_000);
    let cases = [
        ("short arguments", vec!["--in/put."; 400], vec!["--in/put."; 4000]),
        ("one argument", vec![&text[..4000]], vec![&*text]),
    ];
    for (name, short, long) in cases {
        let expand = |arguments: &[&str]| {
            let mut buffer = vec![0; 64 << 10];
            time(|| _ = black_box(Expander::new(&Given::new(arguments)).expand("%argv%", &mut buffer).unwrap()))
        };
        let [short, long] = race(ROUNDS, [&mut || expand(&short), &mut || expand(&long)]);
        println!("%argv% of 40 KB, {name}: {:.0} us, {:.1}x the time of 4 KB (linear: 10x)", long * 1e6, long / short);
    }
}
