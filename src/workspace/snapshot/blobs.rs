//! File contents: appended to one file, or borrowed from the links to a repository's objects.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fs::{self, File, OpenOptions, Permissions},
    io::{self, BufReader, Read, Seek, SeekFrom, Write},
    ops::Range,
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, OpenOptionsExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    sync::Mutex,
};

use gix_hash::{Kind, ObjectId};
use gix_object::{Find, FindHeader};
use sha1::{Digest, Sha1};

use super::{BlobId, Content, Entry, SYMLINK};
use crate::{mutex::locked, workspace::FileError};

/// Each record is the id, the length and the content.
const HEADER_BYTES: u64 = 28;
const CHUNK_BYTES: u64 = 1 << 20;

pub(in crate::workspace) struct BlobStore {
    path: PathBuf,
    file: File,
    records: Mutex<Records>,
    /// Directories of git objects.
    pub(super) borrowed: Vec<PathBuf>,
}

#[derive(Default)]
struct Records {
    ranges: HashMap<BlobId, Range<u64>>,
    end: u64,
}

pub(super) enum InsertError {
    /// The source cannot be read, or has become shorter.
    Read(io::Error),
    Write(FileError),
}

impl BlobStore {
    pub(super) fn open(path: PathBuf, borrowed: Vec<PathBuf>) -> Result<Self, FileError> {
        let open = || {
            let file =
                OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(&path)?;
            let records = read_headers(&file)?;
            // A crash may have left part of a record.
            file.set_len(records.end)?;
            Ok((file, records))
        };
        let (file, records) = open().map_err(FileError::at(&path))?;
        Ok(Self { path, file, records: records.into(), borrowed })
    }

    pub(super) fn stored_bytes(&self) -> u64 {
        locked(&self.records).end
    }

    /// Saves the next `size` bytes of `source`, in bounded memory.
    pub(super) fn insert(&self, mut source: impl Read, size: u64) -> Result<BlobId, InsertError> {
        let mut hasher = new_hasher(size);
        let mut read_chunk = |offset: u64, hasher: &mut Sha1| {
            let mut chunk = vec![0; (size - offset).min(CHUNK_BYTES) as usize];
            source.read_exact(&mut chunk).map_err(InsertError::Read)?;
            hasher.update(&chunk);
            Ok(chunk)
        };
        // Most files are one chunk, which threads read and hash side by side.
        let mut chunk = read_chunk(0, &mut hasher)?;
        let mut records = locked(&self.records);
        let (start, mut offset) = (records.end + HEADER_BYTES, 0);
        let write = |bytes: &[u8], at| {
            self.file.write_all_at(bytes, at).map_err(|error| InsertError::Write(FileError::at(&self.path)(error)))
        };
        while offset + (chunk.len() as u64) < size {
            write(&chunk, start + offset)?;
            offset += chunk.len() as u64;
            chunk = read_chunk(offset, &mut hasher)?;
        }
        let id: BlobId = hasher.finalize().into();
        if !records.ranges.contains_key(&id) {
            // The header comes last, and an empty one follows, so that no partial or earlier record is taken for whole.
            chunk.extend([0; HEADER_BYTES as usize]);
            write(&chunk, start + offset)?;
            write(&[&id[..], &size.to_le_bytes()].concat(), records.end)?;
            records.ranges.insert(id, start..start + size);
            records.end = start + size;
        }
        Ok(id)
    }

    /// One for each thread.
    pub(in crate::workspace) fn reader(&self) -> BlobReader<'_> {
        BlobReader { store: self, repositories: None }
    }
}

fn read_headers(file: &File) -> io::Result<Records> {
    let (length, mut reader, mut records) = (file.metadata()?.len(), BufReader::new(file), Records::default());
    let (mut id, mut size) = ([0; 20], [0; 8]);
    while reader.read_exact(&mut id).and_then(|()| reader.read_exact(&mut size)).is_ok() {
        let (start, size) = (records.end + HEADER_BYTES, u64::from_le_bytes(size));
        if id == [0; 20] || size > length - start {
            break;
        }
        records.end = start + size;
        records.ranges.insert(id, start..records.end);
        reader.seek(SeekFrom::Start(records.end))?;
    }
    Ok(records)
}

fn new_hasher(size: u64) -> Sha1 {
    Sha1::new_with_prefix(format!("blob {size}\0"))
}

pub(in crate::workspace) fn hash_blob(content: &[u8]) -> BlobId {
    new_hasher(content.len() as u64).chain_update(content).finalize().into()
}

pub(in crate::workspace) struct BlobReader<'a> {
    store: &'a BlobStore,
    /// Opened when they are first needed.
    repositories: Option<Vec<gix_odb::Handle>>,
}

impl BlobReader<'_> {
    pub(in crate::workspace) fn read(&mut self, id: &BlobId) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        self.copy_to(id, &mut content).map(|()| content)
    }

    /// Creates the file or link of `entry` at `path`, which must not exist.
    pub(in crate::workspace) fn extract(&mut self, entry: Entry, path: &Path) -> io::Result<()> {
        let Content::Blob(id) = entry.content else { return Err(io::Error::other("no snapshot holds its content")) };
        if entry.file_type() == SYMLINK {
            return symlink(OsStr::from_bytes(&self.read(&id)?), path);
        }
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
        let written = self
            .copy_to(&id, &mut file)
            .and_then(|()| file.set_permissions(Permissions::from_mode(entry.permissions())));
        written.inspect_err(|_| _ = fs::remove_file(path))
    }

    /// Fails if the content is missing, or is not what `id` says. Some of it may have been written by then.
    fn copy_to(&mut self, id: &BlobId, target: &mut impl Write) -> io::Result<()> {
        let range = locked(&self.store.records).ranges.get(id).cloned();
        let hash: BlobId = if let Some(range) = range {
            let mut hasher = new_hasher(range.end - range.start);
            for offset in range.clone().step_by(CHUNK_BYTES as usize) {
                let mut chunk = vec![0; (range.end - offset).min(CHUNK_BYTES) as usize];
                self.store.file.read_exact_at(&mut chunk, offset)?;
                hasher.update(&chunk);
                target.write_all(&chunk)?;
            }
            hasher.finalize().into()
        } else {
            let (object_id, mut content) = (ObjectId::from(*id), Vec::new());
            let mut find =
                |objects: &gix_odb::Handle| Some(objects.try_find(&object_id, &mut content).ok()??.data.to_vec());
            let content = self.repositories().iter().find_map(&mut find).unwrap_or_default();
            target.write_all(&content)?;
            hash_blob(&content)
        };
        if hash == *id { Ok(()) } else { Err(io::Error::other("its saved content is missing or damaged")) }
    }

    /// The size of a borrowed blob.
    pub(super) fn find_size(&mut self, id: &BlobId) -> Option<u64> {
        self.repositories().iter().find_map(|objects| find_size(objects, id))
    }

    fn repositories(&mut self) -> &[gix_odb::Handle] {
        self.repositories.get_or_insert_with(|| self.store.borrowed.iter().filter_map(|it| open_objects(it)).collect())
    }
}

pub(in crate::workspace) fn open_objects(directory: &Path) -> Option<gix_odb::Handle> {
    gix_odb::at(directory, Kind::Sha1).ok()
}

pub(super) fn find_size(objects: &gix_odb::Handle, id: &BlobId) -> Option<u64> {
    Some(objects.try_header(&ObjectId::from(*id)).ok()??.size)
}
