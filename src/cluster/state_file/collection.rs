//! A collection indexes a state file's objects of one kind, so that a lookup does not go through them all.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};

use serde_json::Value as Json;

use crate::cluster::selector::Selector;

#[derive(Default)]
pub struct Collection {
    /// The key is `namespace/name`, which gives the order of a server's lists.
    objects: BTreeMap<String, Json>,
    /// Maps each label, as `key` and as `key=value`, to the sorted paths of the objects that have it.
    by_label: OnceCell<HashMap<String, Vec<String>>>,
}

impl Collection {
    pub fn insert(&mut self, path: String, object: Json) {
        self.objects.insert(path, object);
        self.by_label.take();
    }

    /// Returns the objects that meet the selector and whose `namespace/name` starts with `prefix`, in order.
    pub fn select(&self, prefix: &str, selector: &Selector<'_>) -> Vec<&Json> {
        let labelled = selector.needed_labels().map(|(key, values)| match values {
            Some(values) => values.iter().map(|value| self.with_label(&format!("{key}={value}"), prefix)).collect(),
            None => vec![self.with_label(key, prefix)],
        });
        let narrowest = labelled.min_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>());
        let mut candidates: Vec<_> = match narrowest {
            Some(lists) => {
                let mut paths: Vec<_> = lists.into_iter().flatten().collect();
                paths.sort();
                paths.dedup();
                paths.into_iter().map(|path| &self.objects[path]).collect()
            }
            None => {
                let from_prefix = self.objects.range(prefix.to_owned()..);
                from_prefix.take_while(|(path, _)| path.starts_with(prefix)).map(|(_, object)| object).collect()
            }
        };
        candidates.retain(|object| meets(object, selector));
        candidates
    }

    /// Returns the object at this `namespace/name`, if it meets the selector.
    pub fn get(&self, path: &str, selector: &Selector<'_>) -> Option<&Json> {
        self.objects.get(path).filter(|object| meets(object, selector))
    }

    fn with_label(&self, label: &str, prefix: &str) -> &[String] {
        let paths = self.by_label.get_or_init(|| self.index_labels()).get(label).map_or(&[][..], Vec::as_slice);
        let from_prefix = &paths[paths.partition_point(|path| path.as_str() < prefix)..];
        &from_prefix[..from_prefix.partition_point(|path| path.starts_with(prefix))]
    }

    fn index_labels(&self) -> HashMap<String, Vec<String>> {
        let mut index = HashMap::<_, Vec<_>>::new();
        for (path, object) in &self.objects {
            for (key, value) in object["metadata"]["labels"].as_object().into_iter().flatten() {
                for label in [key.clone(), format!("{key}={}", value.as_str().unwrap_or_default())] {
                    index.entry(label).or_default().push(path.clone());
                }
            }
        }
        index
    }
}

fn meets(object: &Json, selector: &Selector<'_>) -> bool {
    selector.matches(|key| object["metadata"]["labels"][key].as_str())
}
