use super::*;
use crate::argocd::{CacheEntry, Digest};

fn tree(store: &Store, files: impl IntoIterator<Item = (String, String)>) -> Arc<StoredTree> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        tar.append_data(&mut header, name, text.as_bytes()).unwrap();
    }
    Arc::new(store.unpack(&*tar.into_inner().unwrap(), u64::MAX).unwrap())
}

fn source_id(project: &str) -> SourceId {
    SourceId::of(&CacheEntry { project: project.into(), ..CacheEntry::default() })
}

/// Keeps a source of one file, with its number as its state.
fn keep(store: &Store, number: u64, text: &str) -> io::Result<()> {
    let tree = tree(store, [("a.yaml".into(), text.into())]);
    store.keep(RenderId(Digest(number)), source_id(text), tree, &format!("password {number}"))
}

fn is_kept(store: &Store, number: u64) -> bool {
    store.get(RenderId(Digest(number))).is_some()
}

fn files_in(folder: &Path) -> Vec<Vec<u8>> {
    fs::read_dir(folder).unwrap().map(|entry| fs::read(entry.unwrap().path()).unwrap()).collect()
}

#[test]
fn the_same_files_are_stored_once_and_go_with_their_last_source() {
    let state = tempfile::tempdir().unwrap();
    let store = Store::new(state.path(), 1 << 20).unwrap();
    for (number, text) in [(1, "same"), (2, "same"), (3, "other")] {
        keep(&store, number, text).unwrap();
    }
    assert_eq!(files_in(&store.blocks_folder).len(), 2);

    store.forget(|id, _| id != RenderId(Digest(2)));
    assert_eq!(files_in(&store.blocks_folder), [b"same"]);
    store.forget(|_, _| true);
    assert!(files_in(&store.blocks_folder).is_empty() && files_in(&store.kept_folder).is_empty());
    assert_eq!(lock(&store.kept).bytes(), 0);
}

#[test]
fn thousands_of_files_make_few_and_a_commit_adds_only_those_near_its_change() {
    let state = tempfile::tempdir().unwrap();
    let store = Store::new(state.path(), 1 << 30).unwrap();
    let files = |changed: usize| {
        (0..4000).map(move |number| {
            (format!("{number}.yaml"), format!("{number}{}", "!".repeat((number == changed).into())))
        })
    };
    let _first = tree(&store, files(usize::MAX));
    let blocks = files_in(&store.blocks_folder).len();
    let _second = tree(&store, files(7));
    assert!(blocks < 100, "{blocks}");
    assert_eq!(files_in(&store.blocks_folder).len(), blocks + 1);
}

#[test]
fn the_oldest_go_at_the_limit_and_one_beyond_it_is_refused() {
    let state = tempfile::tempdir().unwrap();
    let store = Store::new(state.path(), 5 * PAGE_BYTES).unwrap();
    for number in 1..=3 {
        keep(&store, number, &number.to_string()).unwrap();
    }
    assert!(keep(&store, 4, &"x".repeat(20_000)).unwrap_err().to_string().contains("--max-kept"));
    assert_eq!([1, 2, 3, 4].map(|number| is_kept(&store, number)), [false, true, true, false]);
}

#[test]
fn kept_sources_give_way_to_a_request_when_the_disk_is_short_of_room() {
    let state = tempfile::tempdir().unwrap();
    let mut store = Store::new(state.path(), 1 << 20).unwrap();
    keep(&store, 1, "kept").unwrap();
    store.reserve_bytes = u64::MAX / 2;

    let _request = tree(&store, [("a.yaml".into(), "new".into())]);

    assert!(!is_kept(&store, 1));
    assert_eq!(files_in(&store.blocks_folder), [b"new"]);
}

#[test]
fn a_sources_state_cannot_be_read_from_the_disk_and_the_newest_is_found() {
    let state = tempfile::tempdir().unwrap();
    let store = Store::new(state.path(), 1 << 20).unwrap();
    for (number, text) in [(1, "shop"), (2, "shop"), (3, "bank")] {
        keep(&store, number, text).unwrap();
    }
    let first = RenderId(Digest(1));
    store.update(first, &store.get(first).unwrap(), &"password 4").unwrap();

    assert_eq!(store.get(first).unwrap().state::<String>().unwrap(), "password 4");
    assert_eq!(store.newest(&source_id("shop")).unwrap().state::<String>().unwrap(), "password 2");
    assert!(files_in(&store.kept_folder).iter().all(|file| !String::from_utf8_lossy(file).contains("password")));
}

#[test]
fn what_an_earlier_runner_has_left_is_swept_and_nothing_else() {
    let state = tempfile::tempdir().unwrap();
    let left = Store::new(state.path(), 0).unwrap().scratch().unwrap().keep().join("secret.yaml");
    let foreign = state.path().join("runner.sock");
    fs::write(&left, "password").unwrap();
    fs::write(&foreign, "").unwrap();
    Store::new(state.path(), 0).unwrap();
    assert!(!left.exists() && foreign.exists());
}
