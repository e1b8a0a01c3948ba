//! The dump folder as a template.

use super::expander::{NOT_UTF8, Surprise};
use super::key::{Key, Token, first_token};
use super::{Expander, Facts, Process};
use crate::platform::MAX_PATH;
use crate::text::Warn;
use crate::value::{Cause, Error};

/// Expands `template` for this process, and calls `warn` where the result will surprise. After an
/// error `out` is empty.
pub(crate) fn expand_dump_dir(
    template: &str,
    out: &mut heapless::String<MAX_PATH>,
    warn: Warn<'_>,
) -> Result<(), Error> {
    expand_for(&Process, template, out, warn)
}

fn expand_for(
    facts: &dyn Facts,
    template: &str,
    out: &mut heapless::String<MAX_PATH>,
    warn: Warn<'_>,
) -> Result<(), Error> {
    out.clear();
    let mut buffer = [0; MAX_PATH];
    let path = Expander::new(facts).expand_noting(template.as_bytes(), &mut buffer, &mut |surprise| {
        let (before, subject, after) = match surprise {
            Surprise::UnsetVariable(name) => ("the variable ", name, " is not set, and expands to nothing"),
            Surprise::EmptyVariable(name) => ("the variable ", name, " is empty"),
            Surprise::Shorthand(word) => ("`", word, "` is no key: its first letter is read as %p, %j, %r or %s"),
            Surprise::NoKey(word) => ("`", word, "` is no key, and is kept as text"),
            Surprise::MalformedVariable => {
                ("", "", "a variable is kept as text: write $env{NAME} or %env{NAME}%, with only A-Z, 0-9 and _")
            }
        };
        warn(format_args!("in the dump folder's template, {before}{subject}{after}"));
    })?;
    if path.is_empty() {
        return Err(Error::new(Cause::BadFolder, "the dump folder's template expands to nothing"));
    }
    out.push_str(str::from_utf8(path).map_err(|_| NOT_UTF8)?).map_err(|_| super::output::DOES_NOT_FIT)
}

/// Whether expanding `template` shows arguments or the environment. The program's name and its
/// launch time are no secret.
pub(crate) fn reads_private_facts(template: &str) -> bool {
    let mut rest = template.as_bytes();
    while !rest.is_empty() {
        let (token, length) = first_token(rest);
        match token {
            Token::Text | Token::Brace | Token::Key(Key::Tag | Key::Number(_) | Key::LaunchTime) => {}
            Token::OpenVariable | Token::Key(_) => return true,
        }
        rest = &rest[length..];
    }
    false
}

#[cfg(test)]
mod tests {
    use std::string::{String, ToString};
    use std::vec::Vec;

    use super::*;
    use crate::template::Given;

    fn expand(template: &str) -> (Result<String, Cause>, Vec<String>) {
        let mut facts = Given::<&[u8]>::new(&[b"/bin/app", b"caf\xe9"]);
        facts.variables = &[(b"EMPTY", b""), (b"HOME", b"/home/a")];
        let (mut out, mut warnings) = ("stale".try_into().unwrap(), Vec::new());
        let result = expand_for(&facts, template, &mut out, &mut |warning| warnings.push(warning.to_string()));
        assert_eq!(result.is_err(), out.is_empty());
        (result.map(|()| out.to_string()).map_err(|error| error.cause()), warnings)
    }

    #[test]
    fn each_surprise_has_one_warning_that_names_it() {
        for (template, path, named) in [
            ("d/%step%", "d/1tep%", "`%step`"),
            ("$env{UNSET}/d", "/d", "UNSET is not set"),
            ("$env{EMPTY}/d", "/d", "EMPTY is empty"),
            ("d/%date%", "d/%date%", "`%date`"),
            ("${HOME}/d", "${HOME}/d", "`${HOME}`"),
            ("$env{home}/d", "$env{home}/d", "A-Z"),
        ] {
            let (result, warnings) = expand(template);
            assert_eq!(result.as_deref(), Ok(path));
            assert!(matches!(&warnings[..], [only] if only.contains(named)), "{template}: {warnings:?}");
        }
    }

    #[test]
    fn what_was_meant_has_no_warning() {
        assert_eq!(expand("$env{HOME}/%tag%/%p_%r/%arg7%/100%"), (Ok("/home/a/app/0_0/100%".into()), Vec::new()));
    }

    #[test]
    fn an_unusable_folder_is_an_error() {
        assert_eq!(expand("%arg1%").0, Err(Cause::BadName));
        assert_eq!(expand("%arg7%/").0, Err(Cause::BadFolder));
        assert_eq!(expand(&"x".repeat(MAX_PATH + 1)).0, Err(Cause::TooLong));
        assert_eq!(expand(&"x".repeat(MAX_PATH)).0.map(|path| path.len()), Ok(MAX_PATH));
    }

    #[test]
    fn arguments_and_variables_are_private() {
        for private in ["%argv%", "a/%args%", "%argt%", "%arg0%", "%pid%$env{A}", "%ENV{A}%", "%%arg1%", "%job%", "%r"]
        {
            assert!(reads_private_facts(private), "{private}");
        }
        for public in ["", "/data/%tag%/%launch_time%/%pid%", "$HOME", "%pid%argv%"] {
            assert!(!reads_private_facts(public), "{public}");
        }
    }
}
