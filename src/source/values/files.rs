//! Finding the files that the parameter `valueFiles` names, as Argo CD does for `source.helm`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use crate::source::error::{Error, Result};
use crate::source::session::Session;

/// The files in their order, each once. One that is also named outright takes that place, not its place in a glob.
pub fn find(session: &Session<'_>) -> Result<Vec<PathBuf>> {
    let parameters = &session.inputs.parameters;
    let mut groups = Vec::new();
    for written in &parameters.value_files {
        refuse_foreign(written)?;
        let (base, relative) = match written.strip_prefix('/') {
            Some(relative) => (session.repository.root(), relative.trim_start_matches('/')),
            None => (session.folder.as_path(), written.as_str()),
        };
        let path = base.join(relative);
        let (files, is_glob) = match session.repository.find(&path)? {
            Some(_) => (vec![path.clone()], false),
            None => (expand(session, base, relative)?, true),
        };
        if files.is_empty() && !parameters.ignore_missing_value_files {
            return Err(Error::at("valueFiles", format_args!("there is no file {}", session.repository.show(&path)))
                .help("a path starts at the source's folder, or with / at the repository's root")
                .help("set ignoreMissingValueFiles to \"true\" if the file is optional"));
        }
        groups.push((files, is_glob));
    }
    let outright: HashSet<_> = groups.iter().filter(|(_, is_glob)| !is_glob).flat_map(|(files, _)| files).collect();
    let mut seen = HashSet::new();
    let files =
        groups.iter().flat_map(|(files, is_glob)| files.iter().filter(|file| !*is_glob || !outright.contains(file)));
    Ok(files.filter(|file| seen.insert(*file)).cloned().collect())
}

fn refuse_foreign(written: &str) -> Result<()> {
    let problem = |problem: &str| Error::at("valueFiles", format_args!("{written} {problem}"));
    if ["$ARGOCD_", "${ARGOCD_", "$KUBE_", "${KUBE_"].iter().any(|variable| written.contains(variable)) {
        Err(problem("holds a variable, and Argo CD does not fill those in for a plugin's parameters")
            .help("write the path out, or use the function `argocd` in valuesTemplate or a *.gotmpl value file"))
    } else if written.starts_with('$') {
        Err(problem("is in another source, and Argo CD does not send other sources' files to a plugin")
            .help("give the values inline in the parameter values, or in a ConfigMap or Secret named by valuesFrom")
            .help("or point the Application at the values' repository, with a Chart.yaml there that has this chart as a dependency"))
    } else if written.contains("://") {
        Err(problem("is a URL, and a source reaches no host")
            .help("commit the file, or put it in a ConfigMap or Secret named by valuesFrom"))
    } else {
        Ok(())
    }
}

/// The files that a glob matches, by name. A path without wildcards matches none.
fn expand(session: &Session<'_>, base: &Path, relative: &str) -> Result<Vec<PathBuf>> {
    let Some(wildcard) = relative.find(['*', '?', '[']) else { return Ok(Vec::new()) };
    let (fixed, pattern) = relative.split_at(relative[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
    let glob = GlobBuilder::new(pattern).literal_separator(true).build();
    let glob = glob.map_err(|error| Error::at("valueFiles", error))?.compile_matcher();
    let start = base.join(fixed);
    let Some(folder) = session.repository.find(&start)?.filter(|folder| session.repository.is_folder(folder)) else {
        return Ok(Vec::new());
    };
    let found = session.repository.walk(&folder, &mut |entry| match entry.is_folder {
        true => pattern.contains("**") || entry.name.matches('/').count() < pattern.matches('/').count(),
        false => glob.is_match(entry.name),
    })?;
    Ok(found.into_iter().map(|file| start.join(file.name)).collect())
}
