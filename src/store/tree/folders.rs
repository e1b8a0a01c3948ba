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
}

impl Folders {
    pub fn new(root: Dir) -> Self {
        Self { root, path: TreePath::new(), kept: heapless::Vec::new(), deepest: None }
    }

    /// Opens the folder of `file` under the root, making what is missing. Also returns the file's name.
    pub fn open_parent<'a>(&mut self, file: &'a str) -> Result<(&Dir, &'a str), Error> {
        let (path, file_name) = file.rsplit_once('/').unwrap_or_default();
        if self.path != path {
            let shared = self.path.split('/').zip(path.split('/')).take_while(|(old, new)| old == new).count();
            self.kept.truncate(shared);
            self.deepest = None;
            self.path.clear();
            for name in path.split('/').skip(self.kept.len()) {
                let parent = self.current();
                parent.make_dir(name, Access::Owner)?;
                self.deepest = self.kept.push(parent.open_dir(name)?).err();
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
