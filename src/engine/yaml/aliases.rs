//! Finds alias bombs in YAML that is meant for another program, which would write every alias out.

use super::error::{Error, YamlPhase};
use super::syntax::{Detail, Node};
use super::text::to_utf8;
use super::with_parser;

/// Fails at the first alias that takes the repeated size past `limit`. A node's size is its text plus `bytes_per_node`.
///
/// A text that is not YAML passes: the other program may read it, and otherwise says what is wrong with it.
pub fn check_aliases(bytes: &[u8], bytes_per_node: usize, limit: usize) -> Result<(), Error> {
    if !bytes.contains(&b'&') || !bytes.contains(&b'*') || to_utf8(bytes).is_err() {
        return Ok(());
    }
    with_parser(bytes, Detail::Whole, |_, mut parser| {
        let mut room = limit;
        while let Ok(Some(tree)) = parser.document() {
            room = room_after(&tree.nodes, bytes_per_node, room)?;
        }
        Ok(())
    })
}

fn room_after(nodes: &[Node], bytes_per_node: usize, mut room: usize) -> Result<usize, Error> {
    // For each node so far, this holds the size of all nodes before it, with aliases written out.
    let mut before = Vec::with_capacity(nodes.len());
    let mut total = 0_usize;
    for node in nodes {
        before.push(total);
        total = total.saturating_add(match *node {
            Node::Scalar(scalar, _) => bytes_per_node + (scalar.end - scalar.start) as usize,
            Node::Sequence(_) | Node::Mapping(_) => bytes_per_node,
            Node::Alias { target, .. } => {
                let refusal = |problem| Error::new(YamlPhase::Limit, problem).at(node.offset());
                let end = match nodes[target as usize] {
                    Node::Sequence(extent) | Node::Mapping(extent) => extent.end,
                    _ => target + 1,
                };
                let after = before.get(end as usize);
                let after = after.ok_or_else(|| refusal("this alias stands inside the value that it names"))?;
                let size = after - before[target as usize];
                room = room.checked_sub(size).ok_or_else(|| refusal("aliases repeat too much"))?;
                size
            }
        });
    }
    Ok(room)
}
