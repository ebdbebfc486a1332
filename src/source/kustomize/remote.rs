//! This module stages the bases and files that a kustomization names by URL.

use super::address::{self, GitAddress};
use super::stage::{StagedRepository, StagedTarget, Stager};
use crate::engine::value::Numbers;
use crate::engine::yaml;
use crate::source::error::{Error, Result};
use crate::source::repository::{Repository, normalize};
use crate::source::{Checkout, Download};

/// The bases may take the render's memory divided by this number, as they are held both packed and unpacked.
const SHARE_OF_MEMORY: usize = 4;

impl Stager<'_, '_> {
    pub fn remote_target(&mut self, reference: &str) -> Result<StagedTarget> {
        if address::is_web_file(reference) {
            return self.session.download_file(reference).map(StagedTarget::File);
        }
        let base = GitAddress::parse(reference).and_then(|base| Ok((self.check_out(&base.checkout)?, base.folder)));
        let (tree, folder) = match base {
            Ok(base) => base,
            Err(error) => return self.file_without_extension(reference).map(StagedTarget::File).ok_or(error),
        };
        let staged = self.within(tree, |stage| {
            let repository = &stage.session.repository;
            let folder = repository.resolve(&normalize(&repository.root().join(folder)))?;
            stage.layer(&folder)
        });
        staged.map(StagedTarget::Folder).map_err(|error| error.note(format_args!("in the remote base {reference}")))
    }

    /// Downloads a URL that could be a file or a repository, and accepts it as a file only if it holds manifests.
    fn file_without_extension(&mut self, reference: &str) -> Option<Vec<u8>> {
        if !address::is_web(reference) {
            return None;
        }
        let text = self.session.download_file(reference).ok()?;
        let documents = yaml::read_all(&text, Numbers::Whole).ok()?;
        documents.iter().any(|document| document.at(&["kind"]).is_some()).then_some(text)
    }

    fn check_out(&mut self, checkout: &Checkout) -> Result<StagedRepository> {
        if let Some(tree) = self.remote_bases.get(checkout) {
            return Ok(tree.clone());
        }
        let max_bytes = (self.session.inputs.limits.memory_bytes / SHARE_OF_MEMORY).saturating_sub(self.base_bytes);
        let archives = self.session.download(&Download::Base { checkout: checkout.clone(), max_bytes })?;
        self.base_bytes += archives.len();

        let serial = self.next_serial().to_string();
        let root = self.scratch.root().join("git").join(&serial);
        let repository = Repository::from_tar(&archives[..], &root)
            .map_err(|error| Error::at(format_args!("the archive of {}", checkout.url), error))?;
        let copy_root = self.scratch.root().join("remote").join(serial).join("base");
        self.user_paths.push((copy_root.display().to_string(), format!("{}/", checkout.url)));
        let tree =
            StagedRepository { repository: repository.adding_to(self.session.inputs.revision.clone()), copy_root };
        self.remote_bases.insert(checkout.clone(), tree.clone());
        Ok(tree)
    }
}
