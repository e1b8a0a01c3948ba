//! The cases of `template.jsonl`.

use std::path::Path;

use llmdump::template::{Expander, FileName, Given, LocalTime, Mpi, demangle, function_name};
use serde_json::{Value, json};

/// How the cases write the current folder.
const CWD: &str = "/CWD";

#[test]
fn template() {
    super::check_with("template.jsonl", |case| {
        let (found, expected) = match case["op"].as_str().unwrap() {
            "format_name" => format_name(case),
            _ => (run_in_process(case), case["expect"].clone()),
        };
        if found == expected { Ok(()) } else { Err(format!("expected {expected}, found {found}")) }
    });
}

/// What was found and what is expected, without spaces if the name was demangled.
fn format_name(case: &Value) -> (Value, Value) {
    let name = case["name"].as_str().unwrap();
    let full = if case["demangle"] == true { demangle(name) } else { name.into() };
    let found = if case["truncate"] == true { function_name(&full) } else { &full };
    let comparable = |text: &str| if full == name { text.into() } else { text.replace(' ', "").into() };
    (comparable(found), comparable(case["expect"].as_str().unwrap()))
}

fn run_in_process(case: &Value) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let cwd = folder.path().to_str().unwrap();
    let composes = case["op"] == "compose_filename";
    let text = |value: &Value| value.as_str().unwrap_or_default().replace(CWD, if composes { cwd } else { CWD });

    let process = &case["process"];
    let number = |name: &str| process[name].as_u64().unwrap_or(0).try_into().unwrap();
    let arguments: Vec<_> = process["argv"].as_array().into_iter().flatten().map(text).collect();
    let variables: Vec<_> =
        case["env"].as_object().into_iter().flatten().map(|(name, value)| (name.clone(), text(value))).collect();
    let mut facts = Given::new(&arguments);
    facts.variables = &variables;
    (facts.pid, facts.parent, facts.group) = (number("pid"), number("ppid"), number("pgid"));
    (facts.session, facts.siblings) = (number("sid"), number("siblings"));
    facts.launch_time = LocalTime::utc(process["launch_time"].as_i64().unwrap_or(0));
    facts.current_dir = Some(cwd.into());

    let tag = text(&case["tag"]);
    let expander = Expander::new(&facts).tag(&tag);
    let mut buffer = vec![0; 1 << 20];
    match case["op"].as_str().unwrap() {
        "expand" => str::from_utf8(expander.expand(text(&case["template"]), &mut buffer).unwrap()).unwrap().into(),
        "keys" => {
            let mut keys = Vec::new();
            expander
                .for_each_key(&mut buffer, &mut |info| {
                    keys.push(json!([info.key, str::from_utf8(info.value).unwrap()]))
                })
                .unwrap();
            keys.into()
        }
        "mpi" => {
            let Mpi { size, rank } = Mpi::detect(&facts);
            json!({"size": size, "rank": rank})
        }
        "compose_filename" => {
            let [parent, name, extension] = ["output_path", "output_file", "output_ext"].map(|part| text(&case[part]));
            let file = FileName::new(&name).folder(&parent).extension(&extension);
            let path = str::from_utf8(expander.compose(&file, &mut buffer).unwrap()).unwrap();
            let mut created = folders_under(folder.path(), "");
            created.sort();
            json!({"path": path.replace(cwd, CWD), "created_dirs": created})
        }
        other => panic!("unknown op {other}"),
    }
}

fn folders_under(folder: &Path, prefix: &str) -> Vec<String> {
    let entries = std::fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries
        .flat_map(|entry| {
            let name = format!("{prefix}{}", entry.file_name().to_str().unwrap());
            folders_under(&entry.path(), &format!("{name}/")).into_iter().chain([name])
        })
        .collect()
}
