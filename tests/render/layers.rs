//! Each folder of `src` uses only those that stand above it on the architecture page.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

#[test]
fn each_folder_uses_only_those_above_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let row = Regex::new(r"(?m)^\| `([a-z]+)` \|").unwrap();
    let layers: Vec<_> = row.captures_iter(&page).map(|row| row[1].to_owned()).collect();
    let folders = fs::read_dir(root.join("src")).unwrap().filter(|entry| entry.as_ref().unwrap().path().is_dir());
    assert_eq!(folders.count(), layers.len(), "the page lists {layers:?}");

    for (index, layer) in layers.iter().enumerate().take(layers.len() - 1) {
        let below = layers[index + 1..].join("|");
        let forbidden = Regex::new(&format!(r"crate::(\{{([^;]*[\s,])?)?({below})\b")).unwrap();
        for file in files_under(&root.join("src").join(layer)) {
            let text = fs::read_to_string(&file).unwrap();
            assert_eq!(forbidden.find(&text).map(|found| found.as_str()), None, "in {}", file.display());
        }
    }
}

#[test]
fn the_folders_that_only_decide_do_no_input_or_output() {
    let network = r"\b(kube|reqwest|hyper|tokio)::";
    let files = r"\bstd::(\{([^;]*[\s,])?)?(fs|process)\b";
    for (folder, patterns) in [
        ("engine", &[network, files][..]),
        ("source", &[network]),
        ("release", &[network, files]),
        ("refresh/ledger", &[network, files]),
    ] {
        let forbidden = Regex::new(&patterns.join("|")).unwrap();
        let files = files_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(folder));
        for file in files.iter().filter(|file| !file.ends_with("tests.rs")) {
            let text = fs::read_to_string(file).unwrap();
            assert_eq!(forbidden.find(&text).map(|found| found.as_str()), None, "in {}", file.display());
        }
    }
}
