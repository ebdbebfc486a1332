//! Turns an Application, native or not, into the sources that the plugin would render for it.

use std::path::Path;

use serde_json::Value as Json;

use crate::argocd::native::{NativeSource, NativeSpec};
use crate::argocd::{Application, Source};
use crate::cli::checkouts::{Checkouts, SourceLocation, work_tree_of};
use crate::cli::console;
use crate::cluster;
use crate::source::{Error, Result, describe_io};

/// Holds an Application as `migrate` would leave it, and those of its sources that are to be rendered.
pub struct Resolved {
    pub application: Application,
    pub sources: Vec<(Source, SourceLocation)>,
}

/// Reads the Applications of a YAML file, which may hold other objects too. Fails if there is none.
pub fn read_applications(path: &Path) -> Result<Vec<Json>> {
    let unreadable = |reason| Error::at(format_args!("cannot read an Application from {}", path.display()), reason);
    let text = std::fs::read(path).map_err(|error| unreadable(describe_io(&error)))?;
    let objects = cluster::documents(&text).map_err(unreadable)?.into_iter().flat_map(cluster::unwrap_lists);
    let (applications, others): (Vec<_>, Vec<_>) = objects.partition(|object| object["kind"] == "Application");
    if !applications.is_empty() {
        return Ok(applications);
    }
    let error = unreadable("it holds no object of kind Application".to_owned());
    if others.iter().any(|object| object["kind"] == "ApplicationSet") {
        return Err(error.help("`argocd appset generate -o yaml FILE` prints the Applications of an ApplicationSet"));
    }
    Err(error)
}

/// With a `folder`, only the source that lies there is chosen. Otherwise all are.
pub fn resolve(object: &Json, folder: Option<&Path>, checkouts: &Checkouts) -> Result<Resolved> {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    if name.is_empty() {
        return Err(Error::new("the Application has no metadata.name"));
    }
    let resolved =
        NativeSpec::new(name, &object["spec"]).and_then(|spec| resolve_spec(object, &spec, folder, checkouts));
    resolved.map_err(|error| Error::at(format_args!("the Application {name}"), error))
}

/// Locates a folder or a packaged chart. Its repository is the Git work tree around it, or else its own folder.
pub fn locate(path: &Path) -> SourceLocation {
    let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
    let repository = work_tree_of(folder).unwrap_or_else(|| folder.to_owned());
    SourceLocation { repository, folder: path.to_owned(), revision: None }
}

fn resolve_spec(object: &Json, spec: &NativeSpec, folder: Option<&Path>, checkouts: &Checkouts) -> Result<Resolved> {
    let deploying: Vec<_> = (0..spec.sources.len()).filter(|&index| spec.sources[index].deploys()).collect();
    let chosen = match folder {
        _ if deploying.is_empty() => return Err(Error::new("it has no source")),
        Some(folder) => vec![source_at(spec, &deploying, folder)?],
        None => deploying.clone(),
    };
    let locate = |source: &NativeSource| folder.map_or_else(|| checkouts.locate(source), |folder| Ok(locate(folder)));
    let mut sources = Vec::new();
    let mut locations = Vec::new();
    for &index in &deploying {
        let mut source = spec.sources[index].clone();
        if chosen.contains(&index) {
            if !source.names_plugin() {
                let in_git = if source.remote_chart().is_none() { Some(locate(&source)?) } else { None };
                let files = in_git.map(|at| checkouts.files_in(&at.repository, &at.folder)).transpose()?;
                let translation = spec.translate(index, files.as_ref())?;
                for field in &source.unknown_fields {
                    console::warn(format_args!("{field} is left out, because Argo CD has no such field"));
                }
                if translation.moves_to.is_some() && folder.is_some() {
                    return Err(Error::new("its chart and its values are in two places, and DIR can name only one")
                        .help("leave DIR out, and name folders with --repo URL=DIR"));
                }
                source = NativeSource::new(&spec.translated(index, &translation)?)?;
            }
            let location = locate(&source)?;
            warn_of_overrides(&location.folder, &spec.name);
            locations.push((sources.len(), location));
        }
        sources.push(source.json);
    }

    let mut object = object.clone();
    if !spec.is_hydrated {
        object["spec"]["sources"] = sources.into();
    } else if let Some(source) = sources.pop() {
        object["spec"]["sourceHydrator"]["drySource"] = source;
    }
    let application = Application::from_object(object).map_err(Error::new)?;
    let sources = locations.into_iter().map(|(index, at)| (application.sources[index].clone(), at)).collect();
    Ok(Resolved { application, sources })
}

fn warn_of_overrides(folder: &Path, application: &str) {
    let files = [".argocd-source.yaml".to_owned(), format!(".argocd-source-{application}.yaml")];
    for file in files.iter().filter(|file| folder.join(file).is_file()) {
        console::warn(format_args!("Argo CD merges {file} into the source, but this render does not"));
    }
}

/// Picks the source whose path or chart `folder` ends in, or else the one that names the plugin.
fn source_at(spec: &NativeSpec, deploying: &[usize], folder: &Path) -> Result<usize> {
    let base_name = folder.file_name().unwrap_or_default().to_string_lossy();
    let is_there = |source: &NativeSource| match (source.chart.as_str(), source.path.trim_start_matches("./")) {
        ("", "" | ".") => folder == locate(folder).repository,
        ("", path) => folder.ends_with(path),
        (chart, _) => base_name == chart || base_name.ends_with(".tgz") && base_name.starts_with(chart),
    };
    let only = |is_meant: &dyn Fn(&NativeSource) -> bool| {
        let meant: Vec<_> = deploying.iter().filter(|&&index| is_meant(&spec.sources[index])).collect();
        if let [&index] = meant[..] { Some(index) } else { None }
    };
    let found = only(&|source| is_there(source) && source.names_plugin())
        .or_else(|| only(&is_there))
        .or_else(|| only(&NativeSource::names_plugin))
        .or_else(|| only(&|_| true));
    found.ok_or_else(|| {
        Error::new("it has several sources, and DIR does not single one out")
            .help("make DIR end in that source's path or chart, or leave DIR out to render them all")
    })
}
