//! A snapshot is a repository that was never unpacked. It has an index of the paths, and the files' contents end to
//! end, cut into blocks.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use prost::Message;

use super::{FileKind, FileStore, MAX_LINKS, Resolution};

#[derive(Debug)]
pub struct Snapshot {
    root: PathBuf,
    /// The index's paths start at this folder.
    top: PathBuf,
    index: SnapshotIndex,
    blocks: Vec<Block>,
}

#[derive(Debug)]
enum Block {
    File(PathBuf),
    Memory(Vec<u8>),
}

/// The index is a protocol buffer because names need not be UTF-8, and each render has to read thousands of them.
#[derive(Message)]
pub(super) struct SnapshotIndex {
    /// The items are sorted by folder, and then by name.
    #[prost(message, repeated, tag = "1")]
    pub items: Vec<IndexItem>,
    /// Each block starts at one of these offsets.
    #[prost(uint64, repeated, tag = "2")]
    pub block_starts: Vec<u64>,
}

#[derive(Message)]
pub(super) struct IndexItem {
    #[prost(bytes = "vec", tag = "1")]
    pub folder: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub name: Vec<u8>,
    /// A folder has no content.
    #[prost(oneof = "ItemContent", tags = "3, 4")]
    pub content: Option<ItemContent>,
}

#[derive(prost::Oneof)]
pub(super) enum ItemContent {
    #[prost(message, tag = "3")]
    File(FileExtent),
    #[prost(bytes, tag = "4")]
    Link(Vec<u8>),
}

#[derive(Message)]
pub(super) struct FileExtent {
    #[prost(uint64, tag = "1")]
    pub offset: u64,
    #[prost(uint64, tag = "2")]
    pub size: u64,
}

impl Snapshot {
    /// The runner's snapshots appear under this path.
    pub const ROOT: &str = "/repository";

    /// Opens a snapshot from the `index` and `blocks` that [`super::unpack`] gave for the repository's folder `sent`.
    pub fn open(index: &[u8], blocks: Vec<PathBuf>, sent: &Path) -> io::Result<Self> {
        Self::new(Path::new(Self::ROOT), sent, index, blocks.into_iter().map(Block::File).collect())
    }

    pub(super) fn in_memory(root: &Path, index: &[u8], blocks: Vec<Vec<u8>>) -> io::Result<Self> {
        Self::new(root, Path::new(""), index, blocks.into_iter().map(Block::Memory).collect())
    }

    fn new(root: &Path, sent: &Path, index: &[u8], blocks: Vec<Block>) -> io::Result<Self> {
        let top = root.components().chain(sent.components()).collect();
        Ok(Self { root: root.to_owned(), top, index: SnapshotIndex::decode(index)?, blocks })
    }

    /// Returns the size of the files in and below a folder of the archive.
    pub fn bytes_under(&self, folder: &Path) -> u64 {
        let size = |item: &IndexItem| match &item.content {
            Some(ItemContent::File(extent)) if Path::new(OsStr::from_bytes(&item.folder)).starts_with(folder) => {
                extent.size
            }
            _ => 0,
        };
        self.index.items.iter().map(size).sum()
    }

    fn item(&self, path: &Path) -> Option<&IndexItem> {
        let inner = path.strip_prefix(&self.top).ok()?;
        let wanted = (inner.parent()?.as_os_str().as_bytes(), inner.file_name()?.as_bytes());
        let position = self.index.items.binary_search_by(|item| (&*item.folder, &*item.name).cmp(&wanted));
        self.index.items.get(position.ok()?)
    }

    /// Returns where a path that cannot be followed beyond `reached` would have led.
    fn dead_end(&self, mut reached: PathBuf, rest: Vec<&[u8]>) -> Resolution {
        let was_sent = reached.starts_with(&self.top);
        reached.extend(rest.into_iter().rev().map(OsStr::from_bytes));
        match (super::normalize(&reached).starts_with(&self.root), was_sent) {
            (false, _) => Resolution::Outside,
            (true, false) => Resolution::NotSent,
            (true, true) => Resolution::Nowhere,
        }
    }
}

impl FileStore for Snapshot {
    fn root(&self) -> &Path {
        &self.root
    }

    fn top(&self) -> &Path {
        &self.top
    }

    fn locate(&self, path: &Path) -> io::Result<Resolution> {
        let mut real = PathBuf::from("/");
        // These names are yet to be followed, and the next one is last.
        let mut rest: Vec<_> = path.as_os_str().as_bytes().rsplit(|byte| *byte == b'/').collect();
        let mut links = 0;
        while let Some(name) = rest.pop() {
            match name {
                b"" | b"." => continue,
                b".." if real == self.root => return Ok(Resolution::Outside),
                b".." => _ = real.pop(),
                name => real.push(OsStr::from_bytes(name)),
            }
            if self.top.starts_with(&real) {
                continue;
            }
            match self.item(&real).map(|item| &item.content) {
                None => return Ok(self.dead_end(real, rest)),
                Some(Some(ItemContent::File(_))) if !rest.is_empty() => return Ok(self.dead_end(real, rest)),
                Some(Some(ItemContent::Link(target))) if target.starts_with(b"/") => return Ok(Resolution::Outside),
                Some(Some(ItemContent::Link(_))) if links == MAX_LINKS => return Err(rustix::io::Errno::LOOP.into()),
                Some(Some(ItemContent::Link(target))) => {
                    links += 1;
                    real.pop();
                    rest.extend(target.rsplit(|byte| *byte == b'/'));
                }
                Some(_) => {}
            }
        }
        Ok(if real.starts_with(&self.top) { Resolution::Real(real) } else { self.dead_end(real, rest) })
    }

    fn kind(&self, path: &Path) -> Option<FileKind> {
        if path == self.top { Some(FileKind::Folder) } else { self.item(path).map(IndexItem::kind) }
    }

    fn may_lead_to_folder(&self, link: &Path) -> bool {
        matches!(self.locate(link), Ok(Resolution::NotSent | Resolution::Outside))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, FileKind)>> {
        let folder = folder.strip_prefix(&self.top).map_err(|_| ErrorKind::NotFound)?.as_os_str().as_bytes();
        let first = self.index.items.partition_point(|item| *item.folder < *folder);
        let items = self.index.items[first..].iter().take_while(|item| item.folder == folder);
        Ok(items.map(|item| (OsStr::from_bytes(&item.name).to_owned(), item.kind())).collect())
    }

    fn read(&self, file: &Path, max_bytes: usize) -> io::Result<Vec<u8>> {
        let Some(ItemContent::File(extent)) = self.item(file).and_then(|item| item.content.as_ref()) else {
            return Err(ErrorKind::NotFound.into());
        };
        let size = usize::try_from(extent.size).ok().filter(|size| *size <= max_bytes);
        let mut bytes = vec![0; size.ok_or(ErrorKind::FileTooLarge)?];
        let starts = &self.index.block_starts;
        let mut filled = 0;
        while filled < bytes.len() {
            let offset = extent.offset + filled as u64;
            let number = starts.partition_point(|start| *start <= offset) - 1;
            let end =
                starts.get(number + 1).map_or(bytes.len(), |next| bytes.len().min((next - extent.offset) as usize));
            self.blocks[number].read_at(&mut bytes[filled..end], offset - starts[number])?;
            filled = end;
        }
        Ok(bytes)
    }
}

impl IndexItem {
    fn kind(&self) -> FileKind {
        match self.content {
            None => FileKind::Folder,
            Some(ItemContent::File(_)) => FileKind::File,
            Some(ItemContent::Link(_)) => FileKind::Link,
        }
    }
}

impl Block {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        match self {
            Self::File(path) => File::open(path)?.read_exact_at(buffer, offset),
            Self::Memory(bytes) => {
                buffer.copy_from_slice(&bytes[offset as usize..][..buffer.len()]);
                Ok(())
            }
        }
    }
}
