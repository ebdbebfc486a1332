//! What one render owes to those before it.

mod own_objects;

use crate::engine::functions::Entropy;
use crate::engine::functions::lookup::{Lookup, Lookups, Mask, ObjectId, Owner};
use crate::engine::{Reader, value};
use crate::source::{self, Discover, Error, Inputs, Remote, Result, Session};

/// Renders a source. With the same answers and the `entropy` that this leaves behind, it gives the same bytes again.
pub fn render(inputs: &Inputs, outside: Outside<'_>, entropy: &mut Entropy) -> Report {
    value::set_max_depth(inputs.limits.data_depth);
    let lookups = Lookups::new(outside.reader, outside.owner, inputs.limits.lookups);
    let mut spare_entropy = entropy.clone();
    let mut session = match Session::open(inputs, lookups, outside.remote, outside.discover, entropy) {
        Ok(session) => session,
        Err(error) => return Report::failed(error),
    };
    let manifests = source::render(&mut session);

    // What further renders draw is never output, so it must leave no trace in `entropy`.
    let mut session = session.with_entropy(&mut spare_entropy);
    let mut kept = Vec::new();
    let result = manifests.and_then(|mut manifests| {
        kept = own_objects::keep_omitted(&mut session, &mut manifests, source::render)?;
        let stream = manifests.into_bytes();
        session.check_output(stream.len())?;
        Ok(stream)
    });

    let lookups = &session.context.lookups;
    let mask = lookups.mask().clone();
    Report {
        result: session.capabilities.check().and(result).map_err(|error| Error::new(mask.apply(error.message()))),
        warnings: session.warnings.iter().map(|warning| mask.apply(warning)).collect(),
        lookups: lookups.log().to_vec(),
        kept,
        mask,
    }
}

/// All that a render can reach besides its repository.
pub struct Outside<'a> {
    pub reader: &'a mut dyn Reader,
    pub owner: &'a dyn Owner,
    pub remote: &'a mut dyn Remote,
    /// Where `.Capabilities` comes from, if not from the inputs alone.
    pub discover: Option<Discover>,
}

impl<'a> Outside<'a> {
    pub fn new(reader: &'a mut dyn Reader, owner: &'a dyn Owner, remote: &'a mut dyn Remote) -> Self {
        Self { reader, owner, remote, discover: None }
    }
}

/// What came of a render. Values from Secrets are masked in the error and the warnings.
pub struct Report {
    /// The manifests, as a YAML stream.
    pub result: Result<Vec<u8>>,
    pub warnings: Vec<String>,
    pub lookups: Vec<Lookup>,
    /// The own objects that the templates left out because they exist, and that are output as they are live.
    pub kept: Vec<ObjectId>,
    pub mask: Mask,
}

impl Report {
    fn failed(error: Error) -> Self {
        Self { result: Err(error), warnings: Vec::new(), lookups: Vec::new(), kept: Vec::new(), mask: Mask::default() }
    }
}
