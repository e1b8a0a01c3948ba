//! Keeps the folders of the last dump open, since the next one is usually in or beside them.

use crate::platform::{Access, Dir};
use crate::value::Error;

/// `inference/<step>/chunk_<chunk>/cache_outputs`; a name's own subfolders may go deeper.
const KEPT_DEPTH: usize = 4;

/// The longest path within a tree: the deepest folder, a name and its extension.
pub(super) type TreePath = heapless::String<352>;

pub(super) struct Folders {
    root: Dir,
    path: TreePath,
    /// The first folders of `path`.
    kept: heapless::Vec<Dir, KEPT_DEPTH>,
    deepest: Option<Dir>,
    /// How many folders have been made and not yet paid for.
    pub made: u64,
}

impl Folders {
    pub fn new(root: Dir) -> Self {
        Self { root, path: TreePath::new(), kept: heapless::Vec::new(), deepest: None, made: 0 }
    }

    fn shared_with(&self, path: &str) -> usize {
        self.path.split('/').zip(path.split('/')).take_while(|(old, new)| old == new).count()
    }

    /// The most folders that `file` may need made.
    pub fn missing_for(&self, file: &str) -> u64 {
        let path = file.rsplit_once('/').unwrap_or_default().0;
        (path.split('/').count() - self.shared_with(path)) as u64
    }

    /// Opens the folder of `file` under the root, making what is missing. Also returns the file's name.
    pub fn open_parent<'a>(&mut self, file: &'a str) -> Result<(&Dir, &'a str), Error> {
        let (path, file_name) = file.rsplit_once('/').unwrap_or_default();
        if self.path != path {
            self.kept.truncate(self.shared_with(path));
            self.deepest = None;
            self.path.clear();
            for name in path.split('/').skip(self.kept.len()) {
                self.made += u64::from(self.current().make_dir(name, Access::Owner)?);
                self.deepest = self.kept.push(self.current().open_dir(name)?).err();
            }
            let _ = self.path.push_str(path);
        }
        Ok((self.current(), file_name))
    }

    /// After a failure: someone may have removed a folder that is kept open.
    pub fn forget(&mut self) {
        self.path.clear();
    }

    fn current(&self) -> &Dir {
        self.deepest.as_ref().or(self.kept.last()).unwrap_or(&self.root)
    }
}
