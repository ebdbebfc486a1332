//! Implements the functions of Open Cluster Management's policy templates.
//!
//! Unlike `lookup`, those that name an object fail when it does not exist. A missing key is the empty string.

mod rewrite;

use bstr::ByteSlice;
pub use rewrite::prepare;

use super::lookup::{objects, read_for};
use super::{Call, Function, FunctionError, Rest, Result, functions};
use crate::engine::Query;
use crate::engine::value::{List, Map, Str, Value, json};

const ROLE: &str = "node-role.kubernetes.io";

pub static FUNCTIONS: &[Function] = functions! {
    "fromSecret" => |call: &mut Call, namespace: Str, name: Str, key: Str| entry(call, "Secret", namespace, name, key),
    "fromConfigMap" => |call: &mut Call, namespace: Str, name: Str, key: Str| {
        entry(call, "ConfigMap", namespace, name, key)
    },
    "copySecretData" => |call: &mut Call, namespace: Str, name: Str| data_as_json(call, "Secret", namespace, name),
    "copyConfigMapData" => |call: &mut Call, namespace: Str, name: Str| {
        data_as_json(call, "ConfigMap", namespace, name)
    },
    "fromClusterClaim" => from_cluster_claim,
    "lookupClusterClaim" => lookup_cluster_claim,
    "getNodesWithExactRoles" => get_nodes_with_exact_roles,
    "hasNodesWithExactRoles" => |call: &mut Call, roles: Rest<Str>| nodes(call, roles).map(|nodes| !nodes.is_empty()),
    "toInt" => |value: Value| super::cast::to_int(&value),
    "autoindent" => autoindent,
    "toBool" => |text: Str| matches!(&*text, b"1" | b"t" | b"T" | b"true" | b"True" | b"TRUE"),
    "toLiteral" => to_literal,
    "protect" => protect,
};

/// Returns one value of a ConfigMap or Secret. A Secret's value stays in base64, as it is stored.
fn entry(call: &mut Call, kind: &str, namespace: Str, name: Str, key: Str) -> Result<Str> {
    if key.is_empty() {
        return Err("the key must not be empty".into());
    }
    let data = data(call, kind, &namespace, &name)?;
    Ok(data.get(key).as_ref().and_then(Value::as_string).cloned().unwrap_or_default())
}

fn data_as_json(call: &mut Call, kind: &str, namespace: Str, name: Str) -> Result<Vec<u8>> {
    let data = data(call, kind, &namespace, &name)?;
    json::write(&data.into(), json::Style::Compact).map_err(|error| FunctionError(error.to_string()))
}

fn data(call: &mut Call, kind: &str, namespace: &Str, name: &Str) -> Result<Map> {
    if namespace.is_empty() || name.is_empty() {
        return Err(format!("the namespace and the name of the {kind} must not be empty").into());
    }
    let query = Query::new("v1", kind, &namespace.to_string_lossy(), &name.to_string_lossy());
    let object = read(call, &query)?.ok_or_else(|| not_found(&query, "lookup"))?;
    Ok(object.get("data").as_ref().and_then(Value::as_map).cloned().unwrap_or_else(Map::nil))
}

fn from_cluster_claim(call: &mut Call, name: Str) -> Result<Str> {
    let query = claim_query(&name)?;
    Ok(claim_value(read(call, &query)?.ok_or_else(|| not_found(&query, "lookupClusterClaim"))?))
}

fn lookup_cluster_claim(call: &mut Call, name: Str) -> Result<Str> {
    Ok(read(call, &claim_query(&name)?)?.map(claim_value).unwrap_or_default())
}

fn claim_query(name: &Str) -> Result<Query> {
    if name.is_empty() {
        return Err("the name of the ClusterClaim must not be empty".into());
    }
    Ok(Query::new("cluster.open-cluster-management.io/v1alpha1", "ClusterClaim", "", &name.to_string_lossy()))
}

fn claim_value(claim: Map) -> Str {
    Value::Map(claim).at(&["spec", "value"]).as_ref().and_then(Value::as_string).cloned().unwrap_or_default()
}

fn get_nodes_with_exact_roles(call: &mut Call, roles: Rest<Str>) -> Result<Map> {
    Ok(Map::from_iter([("items", nodes(call, roles)?)]))
}

/// Lists the nodes that have all of the roles and no other, except that any may also be a worker.
fn nodes(call: &mut Call, Rest(roles): Rest<Str>) -> Result<List> {
    let named = roles.iter().filter(|role| !role.trim_ascii().is_empty());
    let mut labels: Vec<_> = named.map(|role| format!("{ROLE}/{role}")).collect();
    if labels.is_empty() {
        return Err("at least one role must be named".into());
    }
    let query = Query::new("v1", "Node", "", "").with_selector(&labels.join(","));
    labels.push(format!("{ROLE}/worker"));
    let is_other_role = |key: &Str| key.starts_with(ROLE.as_bytes()) && !labels.iter().any(|label| *key == **label);
    let has_no_other_role = |node: &Value| {
        let labels = node.at(&["metadata", "labels"]);
        labels.as_ref().and_then(Value::as_map).is_none_or(|labels| !labels.keys().iter().any(is_other_role))
    };
    let listed = read(call, &query)?.unwrap_or_default();
    Ok(objects(&query, &listed).into_iter().map(Value::Map).filter(has_no_other_role).collect())
}

fn read(call: &mut Call, query: &Query) -> Result<Option<Map>> {
    read_for(call, query).map_err(|error| FunctionError(error.to_string()))
}

fn not_found(query: &Query, alternative: &str) -> FunctionError {
    FunctionError(format!("{query} was not found: create it, or use {alternative}, which allows it to be absent"))
}

/// Indents all lines but the first. [`prepare`] supplies the width.
fn autoindent(call: &mut Call, width: u32, text: Str) -> Result<Vec<u8>> {
    let line_start = (width as usize).saturating_add(1);
    call.check_size(text.lines().count().max(1).saturating_mul(line_start))?;
    Ok(text.trim().replace("\n", format!("\n{}", " ".repeat(width as usize))))
}

/// Open Cluster Management encrypts the text for an agent on the managed cluster. Passing it through would expose it.
fn protect(_text: Value) -> Result<Str> {
    Err("protect encrypts a value for Open Cluster Management's agent, and nothing in Argo CD could decrypt it: \
         remove the call, and put the value in a Secret, whose data Argo CD does not show"
        .into())
}

/// Does nothing but mark the action for [`prepare`].
fn to_literal(text: Str) -> Result<Str> {
    if text.contains(&b'\n') {
        Err("new lines are not allowed: the text must be one line of YAML".into())
    } else {
        Ok(text)
    }
}
