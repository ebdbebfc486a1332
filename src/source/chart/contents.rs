//! This module reads the files of a chart from a folder or from an archive.

use std::cell::Cell;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;

use super::ignore::HelmIgnoreRules;
use crate::engine::value::Str;
use crate::source::error::{Error, Result};
use crate::source::objects::without_byte_order_mark;
use crate::source::repository::{Repository, describe};

/// A chart's file on disk counts against the budget only when it is read, which a disabled subchart's never is.
pub struct ChartFile {
    /// The name is the path from the chart's top folder, with `/` as its separator.
    pub name: String,
    content: FileContent,
}

enum FileContent {
    Unread(Repository, PathBuf),
    Unpacked(Str),
}

/// This tracks how many more bytes of a chart may be read.
pub struct SizeBudget {
    limit: usize,
    left: Cell<usize>,
}

impl ChartFile {
    pub fn read(&self, budget: &SizeBudget) -> Result<Str> {
        let content = match &self.content {
            FileContent::Unpacked(content) => content.clone(),
            FileContent::Unread(repository, path) => {
                let bytes = repository.read_at_most(path, budget.room_for_file());
                let bytes = bytes.map_err(|error| budget.explain(&self.name, &error))?;
                budget.spend(bytes.len());
                bytes.into()
            }
        };
        Ok(without_byte_order_mark(content))
    }
}

/// Lists the files in a resolved folder, except those that its `.helmignore` hides.
pub fn of_folder(repository: &Repository, folder: &Path) -> Result<Vec<ChartFile>> {
    let ignore_file = folder.join(".helmignore");
    let text = if repository.find(&ignore_file)?.is_some() { repository.read(&ignore_file)? } else { Vec::new() };
    let rules = HelmIgnoreRules::parse(&text).map_err(|problem| Error::at(repository.show(&ignore_file), problem))?;
    let found = repository.walk(folder, &mut |entry| !rules.hide(entry.name, entry.is_folder))?;
    Ok(found
        .into_iter()
        .map(|file| ChartFile { name: file.name, content: FileContent::Unread(repository.clone(), file.path) })
        .collect())
}

/// Unpacks the files of a packaged chart in memory. A link counts as an empty file.
pub fn of_archive(place: &str, archive: &[u8], budget: &SizeBudget) -> Result<Vec<ChartFile>> {
    if !archive.starts_with(&[0x1F, 0x8B]) {
        return Err(Error::at(place, "this is not a packaged chart, which is a tar file compressed with gzip"));
    }
    // The whole stream has a limit too, because an archive can consist of endless headers.
    let stream_limit = (budget.left.get() as u64).saturating_mul(2).saturating_add(1 << 16);
    let mut archive = tar::Archive::new(MultiGzDecoder::new(archive).take(stream_limit));
    let files = unpack(&mut archive, budget);
    match files {
        _ if archive.into_inner().limit() == 0 => Err(budget.spent(place)),
        Err(UnpackError::Failed(error)) => Err(Error::at(place, format_args!("the archive is damaged: {error}"))),
        Err(UnpackError::Refused(error)) => Err(Error::at(place, error)),
        Ok(files) => Ok(files),
    }
}

enum UnpackError {
    Failed(io::Error),
    Refused(Error),
}

fn unpack(archive: &mut tar::Archive<impl Read>, budget: &SizeBudget) -> Result<Vec<ChartFile>, UnpackError> {
    let mut files = Vec::new();
    for entry in archive.entries().map_err(UnpackError::Failed)? {
        let mut entry = entry.map_err(UnpackError::Failed)?;
        let kind = entry.header().entry_type();
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        if kind.is_dir() || kind.is_pax_global_extensions() || path.ends_with('/') {
            continue;
        }
        let outside = || Error::new(format_args!("the entry {path:?} lies outside the chart's folder"));
        let name = name_in_chart(&path).ok_or_else(|| UnpackError::Refused(outside()))?;
        let size = usize::try_from(entry.size()).ok().filter(|size| *size <= budget.room_for_file());
        let size = size.ok_or_else(|| UnpackError::Refused(budget.explain(&name, &ErrorKind::FileTooLarge.into())))?;
        let mut bytes = vec![0; size];
        entry.read_exact(&mut bytes).map_err(UnpackError::Failed)?;
        budget.spend(size + name.len());
        files.push(ChartFile { name, content: FileContent::Unpacked(bytes.into()) });
    }
    Ok(files)
}

/// Returns an entry's path without the chart's own folder, or `None` if the path does not stay inside that folder.
fn name_in_chart(path: &str) -> Option<String> {
    let path = path.replace('\\', "/");
    let (_, inner) =
        path.split_once('/').filter(|(folder, inner)| *folder != "Chart.yaml" && !inner.starts_with('/'))?;
    let mut names = Vec::new();
    for name in inner.split('/') {
        match name {
            "" | "." => {}
            ".." => _ = names.pop()?,
            _ => names.push(name),
        }
    }
    let is_drive = matches!(names.first()?.as_bytes(), [_, b':']);
    (!is_drive).then(|| names.join("/"))
}

impl SizeBudget {
    pub fn new(limit: usize) -> Self {
        Self { limit, left: Cell::new(limit) }
    }

    /// Helm lets one file take 5 MiB of its 100. A higher limit raises both.
    fn file_limit(&self) -> usize {
        (self.limit / 20).max(5 << 20)
    }

    fn room_for_file(&self) -> usize {
        self.left.get().min(self.file_limit())
    }

    fn spend(&self, bytes: usize) {
        self.left.set(self.left.get().saturating_sub(bytes));
    }

    fn explain(&self, name: &str, error: &io::Error) -> Error {
        match error.kind() {
            ErrorKind::FileTooLarge if self.left.get() <= self.file_limit() => self.spent(name),
            ErrorKind::FileTooLarge => {
                Error::at(name, format_args!("the file is larger than the limit of {} bytes", self.file_limit()))
                    .help("list it in .helmignore, or raise --max-chart, of which one file may take a twentieth")
            }
            _ => Error::at(name, describe(error)),
        }
    }

    fn spent(&self, place: &str) -> Error {
        Error::at(place, format_args!("unpacked, the chart is larger than the limit of {} bytes", self.limit))
            .help("leave files out with .helmignore, or raise --max-chart")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_stays_inside_its_chart() {
        for (path, name) in [("web/a/../b", "b"), ("web\\templates\\a.yaml", "templates/a.yaml"), ("./x//y", "x/y")] {
            assert_eq!(name_in_chart(path).as_deref(), Some(name), "{path}");
        }
        for path in ["Chart.yaml", "web/../x", "web/a/../../x", "web//etc/passwd", "web/c:/x", "web/."] {
            assert_eq!(name_in_chart(path), None, "{path}");
        }
    }
}
