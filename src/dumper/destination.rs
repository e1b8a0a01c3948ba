//! Decides which folder a run goes to.

use core::fmt::Write;

use crate::platform::{self, Anchor, Dir, MAX_PATH};
use crate::template;
use crate::text::Warn;
use crate::text::json::Quoted;
use crate::value::{Cause, Error};

pub(super) type Path = heapless::String<MAX_PATH>;

/// The default folder within an app's cache folder.
const IN_APP: &str = "llm_dump";

pub(super) const PATH_TOO_LONG: Error = Error::new(Cause::TooLong, "the dump folder's path is longer than 1024 bytes");

pub(super) struct Destination<'a> {
    /// The `dumpdir` setting.
    pub template: &'a str,
    /// Whether the run must stay in the app's cache folder, because a property asked for it.
    pub confined: bool,
    pub anchor: &'a Anchor,
}

impl Destination<'_> {
    /// Makes and opens the dump folder. `path` is left naming it, or what was tried last.
    pub fn open(&self, path: &mut Path, warn: Warn<'_>) -> Result<Dir, Error> {
        let cache = platform::app_cache_dir();
        path.clear();
        if self.confined {
            let no_cache =
                Error::new(Cause::BadFolder, "this app's cache folder is not known: the program must set dumpdir");
            confine(self.template, cache.as_deref().ok_or(no_cache)?, path, warn)?;
        } else if !self.template.is_empty() {
            template::expand_dump_dir(self.template, path, warn)?;
        } else {
            let _ = path.push_str(platform::DEFAULT_DUMP_DIR);
            let default = self.create(path).ok().filter(Dir::is_writable);
            match (default, cache) {
                (Some(dir), _) => return Ok(dir),
                (None, Some(cache)) => confine("", &cache, path, warn)?,
                (None, None) => {}
            }
        }
        self.create(path)
    }

    fn create(&self, path: &str) -> Result<Dir, Error> {
        Dir::create_all(self.anchor.resolve(path, &mut [0; MAX_PATH]))
    }
}

/// Makes `path` a folder inside `cache`: the one that `template` names if it may, else the default.
fn confine(template: &str, cache: &str, path: &mut Path, warn: Warn<'_>) -> Result<(), Error> {
    path.clear();
    // The folder's name is logged, so it must not be made of the app's environment or arguments.
    if !template.is_empty() && !template::reads_private_facts(template) {
        template::expand_dump_dir(template, path, warn)?;
        if !path.split('/').any(|part| part == "..") {
            if path.strip_prefix(cache).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')) {
                return Ok(());
            }
            if !path.starts_with('/') {
                return path.insert(0, '/').and_then(|()| path.insert_str(0, cache)).map_err(|_| PATH_TOO_LONG);
            }
        }
    }
    if !template.is_empty() {
        warn(format_args!(
            "debug.llm.dumpdir {} is ignored: in an app, a property can only name a folder inside the app's cache folder",
            Quoted(template)
        ));
    }
    path.clear();
    write!(path, "{cache}/{IN_APP}").map_err(|_| PATH_TOO_LONG)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CACHE: &str = "/data/user/10/com.example/cache";

    fn confined(template: &str) -> (Path, usize) {
        let (mut path, mut warnings) = (Path::new(), 0);
        confine(template, CACHE, &mut path, &mut |_| warnings += 1).unwrap();
        (path, warnings)
    }

    #[test]
    fn a_property_may_name_a_folder_inside_the_cache() {
        for template in ["mine/a", "/data/user/10/com.example/cache/mine/a"] {
            assert_eq!(confined(template), ("/data/user/10/com.example/cache/mine/a".try_into().unwrap(), 0));
        }
    }

    #[test]
    fn a_property_cannot_leave_the_cache_or_read_the_environment() {
        let outside =
            ["/sdcard/x", "../files", "/data/user/10/com.example/cache/../files", "/data/user/10/com.example/cache2"];
        for template in outside.into_iter().chain(["%env{HOME}%", "$env{HOME}", "%argv%"]) {
            assert_eq!(
                confined(template),
                ("/data/user/10/com.example/cache/llm_dump".try_into().unwrap(), 1),
                "{template}"
            );
        }
    }
}
