//! What the vectors do not cover of templates: limits, bad input, and facts that come in pieces.

use std::cell::Cell;
use std::ops::Range;

use llmdump::template::{Expander, Facts, FileName, Given, LocalTime, Mpi, Number, demangle, function_name};
use llmdump::{Cause, Error};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn facts() -> Given<'static> {
    let mut facts = Given::new(&["/bin/app", "A", "", "x}"]);
    facts.variables = &[("A", "alpha"), ("_A", "under"), ("NAME", "A"), ("DASH", "-_"), ("A_A", "both")];
    (facts.pid, facts.current_dir) = (42, Some("/cwd"));
    facts
}

fn expand(template: &str) -> Result<String, Cause> {
    Expander::new(&facts()).expand_to_string(template).map_err(|error| error.cause())
}

fn compose(facts: &dyn Facts, file: FileName<'_>) -> Result<String, Cause> {
    let mut buffer = [0; 8192];
    let path = Expander::new(facts).compose_path(&file, &mut buffer).map_err(|error| error.cause())?;
    Ok(String::from_utf8(path.into()).unwrap())
}

/// Hands over arguments in pieces of `size`, and counts the questions and the bytes of the answers.
struct Piecemeal<'a> {
    facts: Given<'a, String>,
    size: usize,
    work: Cell<usize>,
}

impl<'a> Piecemeal<'a> {
    fn new(arguments: &'a [String], size: usize) -> Self {
        Self { facts: Given::new(arguments), size, work: Cell::new(0) }
    }

    fn asked(&self) -> &Given<'a, String> {
        self.work.update(|work| work + 1);
        &self.facts
    }
}

impl Facts for Piecemeal<'_> {
    fn arguments(&self, indices: Range<usize>, visit: &mut dyn FnMut(usize, &[u8])) {
        self.asked().arguments(indices, &mut |index, argument| {
            self.work.update(|work| work + argument.len());
            visit(index, b"");
            argument.chunks(self.size).for_each(|piece| visit(index, piece));
        });
    }
    fn variable(&self, name: &str, read: &mut dyn FnMut(&[u8])) {
        self.asked().variable(name, read);
    }
    fn number(&self, which: Number) -> u32 {
        self.asked().number(which)
    }
    fn launch_time(&self) -> LocalTime {
        self.asked().launch_time()
    }
    fn current_dir(&self, buffer: &mut [u8]) -> Result<usize, Error> {
        self.asked().current_dir(buffer)
    }
}

#[test]
fn variables_nest() {
    assert_eq!(expand("$env{$env{NAME}}|%env{%arg1%_%env{NAME}%}%").unwrap(), "alpha|both");
    assert_eq!(expand("$env{$env{A}}|$env{x$env{A}}|$env{A%pid%").unwrap(), "$env{alpha}|$env{xalpha}|$env{A42");
    assert_eq!(expand("$env{%env{NAME}}|$env{%arg3%|%env{a}%pid%").unwrap(), "$env{%env{NAME}}|$env{x}|%env{a}42");
}

#[test]
fn removal_after_a_missing_argument_goes_through_values_but_not_names() {
    assert_eq!(expand("%arg9%/%arg2%_$env{DASH}$env{UNSET}-x_").unwrap(), "x_");
    assert_eq!(expand("%arg9%$env{_A}_|$env{A%arg9%_}_|%arg9%$env{_a}_").unwrap(), "under_|alpha_|$env{_a}_");
    assert_eq!(expand("%arg2%/x|%arg99999999999999999999999%/x").unwrap(), "/x|x");
}

#[test]
fn a_result_fits_exactly_or_leaves_nothing() {
    let facts = facts();
    let expander = Expander::new(&facts);
    assert_eq!(expander.expand("$env{$env{NAME}}", &mut [0; 5]).unwrap(), b"alpha");
    let mut short = [1; 7];
    assert_eq!(expander.expand("%tag%/%tag%/", &mut short).unwrap_err().cause(), Cause::TooLong);
    assert_eq!(short, [0; 7]);

    let file = FileName::new("name").folder("d");
    assert_eq!(expander.compose_path(&file, &mut [0; 11]).unwrap(), b"/cwd/d/name");
    for length in 0..11 {
        let mut short = vec![1; length];
        assert_eq!(expander.compose_path(&file, &mut short).unwrap_err().cause(), Cause::TooLong);
        assert_eq!(short, vec![0; length]);
    }
    assert_eq!(expander.for_each_key(&mut [0; 4], &mut |_| {}).unwrap_err().cause(), Cause::TooLong);
}

#[test]
fn names_past_the_limits_are_refused() {
    assert_eq!(expand(&format!("<$env{{{}}}>", "N".repeat(255))).unwrap(), "<>");
    assert_eq!(expand(&format!("$env{{{}}}", "N".repeat(256))), Err(Cause::TooLong));
    assert_eq!(expand(&"$env{".repeat(100_000)), Err(Cause::TooLong));
    assert_eq!(compose(&facts(), FileName::new(&"n".repeat(4095))), Err(Cause::TooLong));
}

#[test]
fn bytes_that_are_not_utf8_pass_through_until_text_is_needed() {
    let folder = tempfile::tempdir().unwrap();
    let mut facts = Given::<&[u8]>::new(&[b"/bin/caf\xe9"]);
    facts.variables = &[(b"A", b"\xff")];
    facts.current_dir = Some(folder.path().as_os_str().as_encoded_bytes());
    let (expander, mut buffer) = (Expander::new(&facts), [0; 1024]);
    assert_eq!(expander.expand(b"\x80%tag%$env{A}", &mut buffer).unwrap(), b"\x80caf\xe9\xff");
    assert_eq!(expander.expand_to_string("%tag%").unwrap_err().cause(), Cause::BadName);
    assert!(expander.compose(&FileName::new("%tag%"), &mut buffer).unwrap().ends_with(b"/caf\xe9"));
    assert_eq!(expander.compose(&FileName::new("%tag%/f"), &mut buffer).unwrap_err().cause(), Cause::BadName);
}

#[test]
fn composing_takes_the_callers_rank_and_adds_an_extension_once() {
    let named = |name| FileName::new(name).folder("/o");
    assert_eq!(compose(&facts(), named("r").mpi(Mpi { size: 2, rank: 1 })).unwrap(), "/o/r.1");
    assert_eq!(compose(&facts(), named("r").mpi(Mpi { size: 2, rank: -1 })).unwrap(), "/o/r.42");
    assert_eq!(compose(&facts(), named("r").extension("tar.gz")).unwrap(), "/o/r.tar.gz");
    assert_eq!(compose(&facts(), named("r.tar.gz").extension("tar.gz")).unwrap(), "/o/r.tar.gz");
    assert_eq!(compose(&facts(), named("rcsv").extension("csv")).unwrap(), "/o/rcsv.csv");
    assert_eq!(compose(&facts(), FileName::new("").folder("%arg9%")).unwrap(), "");
    assert_eq!(compose(&Given::new(&["app"]), FileName::new("r")), Err(Cause::BadArgument));
}

#[test]
fn a_file_in_the_way_of_the_folder_is_an_error() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let name = FileName::new("sub/r").folder(file.path().to_str().unwrap());
    assert_eq!(Expander::new(&facts()).compose(&name, &mut [0; 1024]).unwrap_err().cause(), Cause::Io);
}

#[test]
fn mpi_variables_parse_as_stoi_does() {
    for (value, size) in [(" \t+12x", 12), ("0", 0), ("-2147483648", i32::MIN), ("2147483648", 7), ("- 1", 7), ("", 7)]
    {
        let (mut facts, variables) = (facts(), [("OMPI_COMM_WORLD_SIZE", value), ("MPI_SIZE", "7")]);
        facts.variables = &variables;
        assert_eq!(Mpi::detect(&facts), Mpi { size, rank: -1 }, "{value:?}");
    }
}

#[test]
fn only_the_facts_that_keys_need_are_gathered() {
    for (template, questions) in [("plain/%unknown%/$HOME", 0), ("%tag%", 0), ("%tag%/%pid%", 1), ("$env{A}", 1)] {
        let facts = Piecemeal::new(&[], 1);
        Expander::new(&facts).tag("given").expand_to_string(template).unwrap();
        assert_eq!(facts.work.get(), questions, "{template}");
    }
}

#[test]
fn a_long_command_line_is_read_a_fixed_number_of_times() {
    let arguments = vec!["a/b".to_owned(); 10_000];
    let facts = Piecemeal::new(&arguments, 64);
    assert_eq!(Expander::new(&facts).expand_to_string("%argv%").unwrap(), vec!["a_b"; 10_000].join("_"));
    let mut listed = 0;
    Expander::new(&facts).for_each_key(&mut [0; 40_000], &mut |_| listed += 1).unwrap();
    assert_eq!(listed, 10_018);
    assert!(facts.work.get() < 6 * 30_000, "{}", facts.work.get());
}

#[test]
fn a_long_program_name_is_whole() {
    let name = "n".repeat(1000);
    let arguments = [format!("/{name}/ {name}")];
    for size in [7, 5000] {
        assert_eq!(Expander::new(&Piecemeal::new(&arguments, size)).expand_to_string("%tag%").unwrap(), name);
    }
}

#[test]
fn qualifiers_do_not_hide_a_name() {
    for signature in ["A::f() const &&", "A::f()const", "f() const volatile noexcept", "f(int) const [clone .kd]"] {
        assert_eq!(function_name(signature), "f", "{signature}");
    }
    for (signature, name) in [("A::get_const", "get_const"), ("A::operator&(A)", "operator&"), ("n::é<世>()", "é")] {
        assert_eq!(function_name(signature), name);
    }
}

#[test]
fn symbols_are_spelled_as_gcc_spells_them() {
    for (symbol, text) in [
        ("_Z1fILj16ELm3ELln3ELy1EEvv", "void f<16u, 3ul, -3l, 1ull>()"),
        ("_Z1fRSoDnPFvlE", "f(std::ostream&, decltype(nullptr), void (*)(long))"),
        ("_ZNSoD1Ev", "std::basic_ostream<char, std::char_traits<char> >::~basic_ostream()"),
        ("_ZTV3Net", "vtable for Net"),
        ("_ZThn16_N3Net3runEv", "non-virtual thunk to Net::run()"),
        ("_ZTv0_n24_N3Net3runEv", "virtual thunk to Net::run()"),
    ] {
        assert_eq!(demangle(symbol), text);
    }
}

#[test]
fn a_symbol_that_would_exhaust_the_stack_or_the_heap_is_left_alone() {
    let deep = format!("_Z1f{}i", "P".repeat(100_000));
    assert_eq!(demangle(&deep), deep);
    // Each parameter is a pair of the one before.
    let doubling = |count| {
        let pairs = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars().take(count).map(|id| format!("S_IS{id}_S{id}_E"));
        format!("_Z1f1PIiiE{}", pairs.collect::<String>())
    };
    assert_eq!(demangle(&doubling(1)), "f(P<int, int>, P<P<int, int>, P<int, int> >)");
    assert_eq!(demangle(&doubling(30)), doubling(30));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn arguments_are_cleaned_wherever_their_pieces_end(
        arguments in prop::collection::vec("[-./_ \x0ba]{0,6}|--", 1..5),
        size in 1..4usize,
    ) {
        let mut words: Vec<_> = arguments.iter().map(|argument| argument.replace([' ', '\x0b'], "")).collect();
        let tag = words[0].rsplit('/').next().unwrap().to_owned();
        if words.get(1).is_some_and(|first| first == "--") {
            words.remove(1);
        }
        let clean = |word: &String| word.replace('/', "_").trim_start_matches('.').trim_start_matches('_').to_owned();
        let words: Vec<_> = words.iter().map(clean).collect();
        let expected = format!("{tag}|{}|{}", words.join("_"), words.get(2).map_or("", String::as_str));
        let found = Expander::new(&Piecemeal::new(&arguments, size)).expand_to_string("%tag%|%argv%|%arg2%");
        prop_assert_eq!(found.unwrap(), expected);
    }

    #[test]
    fn text_without_keys_is_kept(template in r"(%env\{|\$env\{|\}|%|\$|x|_x|é){0,20}") {
        prop_assert_eq!(expand(&template).unwrap(), template);
    }

    #[test]
    fn a_name_is_part_of_its_signature(signature in r"([()<>\[\]: &é]|const|f){0,12}") {
        let name = function_name(&signature);
        prop_assert!(signature.contains(name) && !name.contains([' ', ':']));
    }
}
