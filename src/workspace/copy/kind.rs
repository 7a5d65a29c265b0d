//! Tells source from what tools have built or installed.

use std::{ffi::OsStr, fs::DirEntry, path::Path};

/// A folder that holds one of these was made by cargo, venv, conda or CMake.
pub(super) const BUILD_MARKS: [&str; 5] =
    [".rustc_info.json", "CACHEDIR.TAG", "pyvenv.cfg", "conda-meta", "CMakeCache.txt"];
/// CMake can build in the folder of the source.
const SOURCE_MARKS: [&str; 2] = ["CMakeLists.txt", ".git"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Source,
    /// What a tool made: a build folder, a virtual environment.
    Built,
    /// Installed packages, each of which is linked as a whole.
    Packages,
    /// A part of git's own folder.
    Git,
}

impl Kind {
    /// The kind of `folder`, which has `entries` and lies in one of this kind. `None` for a cache that is left out.
    pub(super) fn of(self, folder: &Path, entries: &[DirEntry]) -> Option<Self> {
        let holds =
            |marks: &[&str]| entries.iter().map(DirEntry::file_name).any(|name| marks.iter().any(|m| name == *m));
        Some(match (self, folder.file_name().and_then(OsStr::to_str).unwrap_or_default()) {
            (Self::Git, _) => self,
            (_, "__pycache__") => return None,
            (Self::Built, "incremental") if folder.with_file_name(".fingerprint").exists() => return None,
            (Self::Packages, ".cache" | ".vite" | ".vite-temp") => return None,
            (_, "node_modules") | (Self::Built, "site-packages") => Self::Packages,
            (Self::Source, _) if holds(&BUILD_MARKS) && !holds(&SOURCE_MARKS) => Self::Built,
            (Self::Packages, name) if !name.starts_with('@') => Self::Built,
            _ => self,
        })
    }

    /// Whether its text files hold the workspace's path, as an editable install or a script's first line does.
    pub(super) fn names_its_place(self) -> bool {
        matches!(self, Self::Built | Self::Packages)
    }
}

/// Not a scope of packages, the folder of their programs, a cache, or the record of an editable install.
pub(super) fn is_package(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let is_editable = || name.ends_with(".dist-info") && folder.join("direct_url.json").exists();
    !name.starts_with('@') && name != ".bin" && Kind::Packages.of(folder, &[]).is_some() && !is_editable()
}
