//! `--html`, and text from a run.

use std::fs;
use std::process::Command;

use llmdump::{Kind, Origin, Site};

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
    assert!(fs::read_to_string(desk.path("page.html")).unwrap().contains(r#"["tolerance","exact"]"#));
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&desk.path("page.html").metadata().unwrap()) & 0o777, 0o600);
}

#[test]
#[ignore = "needs chromium on the PATH; .ci/steps/70-diff.sh runs it"]
fn chromium_draws_the_page_and_answers_a_click() {
    let (desk, _) = hostile_page();
    let click = "<script>document.querySelector('[title=\"chunk 1, position 9\"]').click()</script></body>";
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
    outcome.prints(&[
        "<b>Diverged</b> at step 0, chunk 3, `&lt;img src=x",
        "<polyline",
        "<h2>Chunk 1, output</h2>",
        "9 (step 2)",
    ]);
    assert_eq!(outcome.stdout.matches("<button").count(), (1 + LAYERS + 1) * TOKENS);
    assert!(!outcome.stdout.contains("<title>taken"));
}
