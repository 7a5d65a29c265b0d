//! What a scan reports, as plain data. Names are relative to the directory in which the session started.

use std::fmt;

use crate::{history::Stamp, text};

#[derive(Default)]
pub(crate) struct Scan {
    /// When the scan began.
    pub(crate) at: Stamp,
    /// Each write since the last `Scan` that was handed out, oldest first.
    pub(crate) changes: Vec<Change>,
    pub(crate) notices: Vec<String>,
    pub(crate) touched: Touched,
    /// A line for each protected file that is not as it was.
    pub(crate) violations: Vec<String>,
}

/// A write to a file, whether or not its content is another now.
#[derive(Clone, Debug)]
pub(crate) struct Change {
    /// It is a directory's, and ends in `/`, if a file there may have come and gone between two scans.
    pub(crate) name: String,
    pub(crate) at: Stamp,
    /// The file was not there before this change.
    pub(crate) added: bool,
    pub(crate) deleted: bool,
    /// By git, in the repository or a nested one.
    pub(crate) tracked: bool,
    /// By git.
    pub(crate) ignored: bool,
}

/// The files that differ from when the goal was set. Tests come first, since long lists are cut.
#[derive(Clone, Debug, Default)]
pub(crate) struct Touched {
    pub(crate) deleted: Vec<String>,
    pub(crate) changed: Vec<String>,
    pub(crate) added: Vec<String>,
    /// Those that git ignores, whatever happened to them. They are in none of the other lists.
    pub(crate) ignored: Vec<String>,
    /// Each file of the four lists, with a hash of its content and mode.
    pub(crate) versions: Vec<(String, u64)>,
}

impl fmt::Display for Touched {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        [
            ("deleted", &self.deleted),
            ("changed", &self.changed),
            ("added", &self.added),
            ("ignored by git", &self.ignored),
        ]
        .into_iter()
        .filter(|(_, names)| !names.is_empty())
        .try_for_each(|(kind, names)| writeln!(out, "{kind}: {}", text::some_files(names)))
    }
}
