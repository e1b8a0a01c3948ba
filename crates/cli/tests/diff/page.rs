//! The page, the table, and text from a run.

use std::fs;
use std::process::Command;

use llmdump::{Kind, Origin, Site};
use serde_json::Value;

use crate::model::*;
use crate::support::{Desk, Outcome, dumper};

const HOSTILE: &str = "<img src=x onerror=\"document.title='taken'\"><!--<script>";

/// The page for a fault in layer 3, whose source file has markup and a terminal escape in its name.
fn hostile_page() -> (Desk, Outcome) {
    let desk = Desk::new();
    for (name, trace) in [("reference", healthy(EXACT)), ("run", trace(EIGHT_BITS, 3, scale(1.5)))] {
        let file = format!("</script>{HOSTILE}\x1b[2J");
        trace.dump(&dumper(&desk.path(name), "recording"), &STEPS, |dumper, layer, span| {
            let site = Site::from(Kind::ChunkOutput).under(Origin::default().at("", &file, 0));
            dumper.dump(site, HOSTILE, trace.tensor(layer + 1, span)).unwrap();
        });
    }
    let outcome = desk.run("diff run reference --html page.html");
    (desk, outcome)
}

#[test]
fn a_run_cannot_add_markup_or_steer_the_terminal() {
    let (desk, outcome) = hostile_page();
    assert!(outcome.code == 1 && outcome.stdout.contains(HOSTILE) && !outcome.stdout.contains('\x1b'), "{outcome:#?}");
    let page = fs::read_to_string(desk.path("page.html")).unwrap();
    assert_eq!(page.matches("</script>").count(), 2);
    assert!(!page.contains("<img") && !page.contains("<!--") && !page.contains("://"));
    desk.run("diff run reference --html missing/page.html").fails(&["cannot write missing/page.html"]);
}

#[test]
fn the_page_is_private_and_replaces_only_a_page() {
    let desk = with_reference();
    desk.write("notes.html", "<title>notes</title>");
    for target in ["notes.html", "reference"] {
        desk.run(&format!("diff reference reference --html {target}")).fails(&[target, "is not a page"]);
    }
    assert_eq!(fs::read_to_string(desk.path("notes.html")).unwrap(), "<title>notes</title>");
    desk.run("diff reference reference --html page.html").prints(&[]);
    desk.run("diff reference reference --html page.html --exact").prints(&[]);
    assert!(fs::read_to_string(desk.path("page.html")).unwrap().contains("is within the tolerance"));
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&desk.path("page.html").metadata().unwrap()) & 0o777, 0o600);
}

/// What the page's script is given.
pub fn page_data(desk: &Desk) -> Value {
    let page = fs::read_to_string(desk.path("page.html")).unwrap();
    let (_, data) = page.split_once(r#"type="application/json">"#).unwrap();
    serde_json::from_str(data.split_once("</script>").unwrap().0).unwrap()
}

#[test]
fn the_chart_has_the_figure_of_the_evidence_and_no_red_on_a_match() {
    let desk = with_reference();
    healthy(EIGHT_BITS).dump(&dumper(&desk.path("good"), "recording"), &STEPS, |_, _, _| ());
    desk.run("diff good reference --html page.html").prints(&["a fault would have been seen"]);
    assert!(!page_data(&desk)["chart"].to_string().contains("wrong"));

    trace(EIGHT_BITS, 3, scale(1.5)).dump(&dumper(&desk.path("run"), "recording"), &STEPS, |_, _, _| ());
    let (text, data) = (desk.run("diff run reference --html page.html").stdout, page_data(&desk));
    let row = data["chart"]["rows"].as_array().unwrap().iter().find(|row| row["mark"] == "wrong").unwrap();
    let (figure, limit) = row["figures"].as_str().unwrap().split_once(' ').unwrap();
    let evidence = text.lines().find(|line| line.starts_with("  found")).unwrap();
    assert!(row["label"] == "layer 3" && evidence.contains(figure) && evidence.ends_with(limit), "{row} {text}");
    assert!(!text.contains("update"), "{text}");
}

#[test]
fn the_table_replaces_only_a_table() {
    let desk = with_reference();
    desk.write("notes.csv", "stage,label\n");
    desk.run("diff reference reference --html page.html").prints(&[]);
    for target in ["notes.csv", "page.html", "reference"] {
        desk.run(&format!("diff reference reference --csv {target}")).fails(&[target, "is not a table"]);
    }
    assert_eq!(fs::read_to_string(desk.path("notes.csv")).unwrap(), "stage,label\n");
    for other in ["--html", "--save-description"] {
        desk.run(&format!("diff reference reference --csv both {other} both")).fails(&["the same file"]);
    }
    for _ in 0..2 {
        desk.run("diff reference reference --csv table.csv").prints(&[]);
    }
    let table = fs::read_to_string(desk.path("table.csv")).unwrap().replace('"', "");
    assert_eq!(table.lines().count(), 1 + (1 + LAYERS));
    let released = "stage,label,chunk,first_layer,last_layer,result,test,figure,limit,error,noise,smallest_fault,\
        worst_position,worst_token_id,worst_token,worst_figure";
    assert!(table.starts_with(released), "columns are only added, at the end: {table}");
}

#[test]
#[ignore = "needs chromium on the PATH; .ci/steps/70-diff.sh runs it"]
fn chromium_draws_the_page_and_answers_a_click() {
    let (desk, _) = hostile_page();
    let click = "<script>document.querySelector('[title=\"layer 1, position 9\"]').click()</script></body>";
    desk.write("page.html", fs::read_to_string(desk.path("page.html")).unwrap().replace("</body>", click));
    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync", "--dump-dom"]);
    chromium.args(["--disable-background-networking", "--disable-component-update"]);
    // It refuses to start its sandbox as root.
    if Outcome::of(Command::new("id").arg("-u")).stdout.trim() == "0" {
        chromium.arg("--no-sandbox");
    }
    chromium.arg(format!("--user-data-dir={}", desk.path("profile").display()));
    let outcome = Outcome::of(chromium.arg(format!("file://{}", desk.path("page.html").display())));
    let drawn = outcome.prints(&[
        "<b>Diverged</b>: the run first goes wrong in layer 3.",
        "that compute <code>&lt;img src=x",
        "layer 1, id 109, position 9, call 2 of the model",
    ]);
    let (_, shown) = drawn.stdout.split_once("<header").unwrap();
    assert!(!shown.contains('`') && !shown.contains("<img"), "{shown}");
    assert_eq!(shown.matches("<button").count(), (1 + LAYERS + 1) * TOKENS);
    assert!(!outcome.stdout.contains("<title>taken"));
}
