use serde_json::json;

use super::*;

/// This reader has the Secrets `own`, `shared` and `foreign`, and forbids `locked`.
#[derive(Default)]
struct Secrets {
    reads: usize,
}

impl Reader for Secrets {
    fn read(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        self.reads += 1;
        let secret = |name: &str| {
            let metadata = json!({"namespace": "shop", "name": name});
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"key": "aHVudGVyMg=="}})
        };
        let answer = match query.name.as_str() {
            "" => json!({"items": (["own", "shared", "foreign"].map(secret))}),
            name @ ("own" | "shared" | "foreign") => secret(name),
            "locked" => return Err(ReadError::new(Cause::Forbidden, "not allowed")),
            _ => return Ok(None),
        };
        Ok(Some(answer.to_string().into_bytes()))
    }
}

struct ByName;

impl Ownership for ByName {
    fn owns(&self, object: &Map) -> bool {
        ObjectId::of(object).name == "own"
    }
}

fn query(name: &str) -> Query {
    Query::new("v1", "Secret", "shop", name)
}

fn read(lookups: &mut Lookups, name: &str) -> Result<Option<Map>, LookupError> {
    lookups.read(&query(name), "a.yaml:1:1".into())
}

#[test]
fn a_query_is_read_once_and_each_call_gets_its_own_copy() {
    let mut reader = Secrets::default();
    let mut lookups = Lookups::new(&mut reader, &NoOwner, 9);
    read(&mut lookups, "foreign").unwrap().unwrap().remove("data");
    assert!(read(&mut lookups, "foreign").unwrap().unwrap().contains_key("data"));
    assert_eq!(lookups.log().len(), 1);
    assert_eq!(reader.reads, 1);
}

#[test]
fn only_not_found_is_empty_and_every_outcome_is_logged() {
    let mut reader = Secrets::default();
    let mut lookups = Lookups::new(&mut reader, &NoOwner, 9);
    let answers = ["absent", "", "locked"].map(|name| read(&mut lookups, name).ok().map(|found| found.is_some()));
    assert_eq!(answers, [Some(false), Some(true), None]);
    let outcomes: Vec<_> = lookups.log().iter().map(|lookup| lookup.outcome.clone()).collect();
    assert_eq!(outcomes, [LookupOutcome::NotFound, LookupOutcome::Found(3), LookupOutcome::Failed(Cause::Forbidden)]);
    assert_eq!(lookups.last_missing(), Some(&query("absent")));
    assert_eq!(lookups.mask().apply("got hunter2"), "got ***");
}

#[test]
fn the_limit_counts_distinct_queries() {
    let mut reader = Secrets::default();
    let mut lookups = Lookups::new(&mut reader, &NoOwner, 2);
    assert!(["a", "b", "a"].iter().all(|name| read(&mut lookups, name).is_ok()));
    assert!(read(&mut lookups, "c").unwrap_err().to_string().contains("--max-lookups"));
}

#[test]
fn the_applications_objects_carry_helms_marks() {
    let mut reader = Secrets::default();
    let mut lookups = Lookups::new(&mut reader, &ByName, 9);
    lookups.set_release("demo", "shop");
    let listed = objects(&query(""), &read(&mut lookups, "").unwrap().unwrap());
    let release = |object| Value::Map(object).at(&["metadata", "annotations", "meta.helm.sh/release-name"]);
    assert_eq!(Vec::from_iter(listed.into_iter().map(release)), [Some("demo".into()), None, None]);
}

#[test]
fn an_own_object_can_be_hidden_without_another_read() {
    let mut reader = Secrets::default();
    let mut lookups = Lookups::new(&mut reader, &ByName, 9);
    assert!(["own", "shared", "foreign", ""].iter().all(|name| read(&mut lookups, name).is_ok()));
    let own = lookups.own_objects()[&query("")].clone();
    assert_eq!(Vec::from_iter(own.iter().map(|id| id.name.as_str())), ["own"]);

    lookups.hide(own.clone());
    assert!(read(&mut lookups, "own").unwrap().is_none());
    assert_eq!(objects(&query(""), &read(&mut lookups, "").unwrap().unwrap()).len(), 2);
    assert!(lookups.live(own.first().unwrap()).unwrap().contains_key("data"));
    assert_eq!(reader.reads, 4);
}
