//! Holds the command line to tests/released/arguments.txt. Only a unit test sees all that clap knows of it.

#[path = "../tests/released/mod.rs"]
mod released;

use clap::{Arg, Command, CommandFactory};
use llmdump::settings::Key;
use released::List;

#[test]
fn the_command_line_is_the_released_one() {
    let mut tool = crate::Cli::command();
    tool.build();
    let (listed, mut found) = (released::parse(include_str!("../tests/released/arguments.txt")), List::new());
    for command in [&tool].into_iter().chain(tool.get_subcommands()) {
        list_command(command, &mut found);
    }
    // The library parses a setting's words, so clap cannot list them.
    for (name, what) in &listed {
        if let ["set", option, word] = name.split(' ').collect::<Vec<_>>()[..]
            && Key::from_name(&option.replace("--", "dump")).is_some_and(|key| key.check(word).is_ok())
        {
            found.insert(name.clone(), what.clone());
        }
    }
    released::assert_kept("arguments.txt", &listed, &found);
}

fn list_command(command: &Command, found: &mut List) {
    let name = command.get_name();
    found.insert(name.into(), "command".into());
    found.extend(command.get_all_aliases().map(|alias| (alias.into(), format!("same as {name}"))));
    for argument in command.get_arguments().filter(|argument| argument.get_id() != "help") {
        let spelling = match (argument.get_index(), argument.get_long()) {
            (Some(index), _) => format!("<{index}>"),
            (None, long) => format!("--{}", long.expect("every option has a long name")),
        };
        let longs = argument.get_all_aliases().into_iter().flatten().map(|long| format!("--{long}"));
        let shorts = argument.get_short().into_iter().chain(argument.get_all_short_aliases().into_iter().flatten());
        for other in longs.chain(shorts.map(|short| format!("-{short}"))) {
            found.insert(format!("{name} {other}"), format!("same as {spelling}"));
        }
        for value in argument.get_possible_values() {
            found.extend(value.get_name_and_aliases().map(|word| (format!("{name} {spelling} {word}"), "word".into())));
        }
        found.insert(format!("{name} {spelling}"), describe(argument));
    }
}

fn describe(argument: &Arg) -> String {
    let values = argument.get_num_args().unwrap_or_default();
    let what = match (values.min_values(), values.max_values()) {
        (0, 0) => "switch",
        (0, 1) => "switch or value",
        (1, 1) => "value",
        _ => "values",
    };
    if argument.is_required_set() { format!("required {what}") } else { what.into() }
}
