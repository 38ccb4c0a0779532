//! Finds what each `$ref` refers to, within the same document.

use std::collections::HashMap;
use std::rc::Rc;

use jsonschema::{Uri, uri};
use percent_encoding::percent_decode_str;
use serde_json::Value;

const MAX_URI_BYTES: usize = 1000;

type Base = Rc<Uri<String>>;

pub(super) struct References<'a> {
    root: &'a Value,
    /// The base of each object, by its address, where that is not the root's.
    bases: HashMap<*const Value, Base>,
    root_base: Base,
    /// By URI: each schema with an `$id`, and after a `#` each with an anchor.
    named: HashMap<String, &'a Value>,
}

fn resolve(base: &Base, reference: &str) -> Option<Base> {
    if reference.is_empty() {
        return Some(base.clone());
    }
    let uri = uri::resolve_against(&Uri::borrow(base), reference).ok();
    uri.filter(|uri| uri.as_str().len() <= MAX_URI_BYTES)
        .map(Rc::new)
}

impl<'a> References<'a> {
    pub fn new(root: &'a Value) -> Self {
        let root_base = Rc::new(uri::from_str("json-schema:///").expect("it is a URI"));
        let mut this = Self {
            root,
            bases: HashMap::new(),
            named: HashMap::from([(root_base.to_string(), root)]),
            root_base: root_base.clone(),
        };
        let mut pending = vec![(root, root_base)];
        while let Some((value, mut base)) = pending.pop() {
            let identifier = value["$id"]
                .as_str()
                .or(value["id"].as_str())
                .unwrap_or_default();
            let (address, fragment) = identifier.split_once('#').unwrap_or((identifier, ""));
            if let Some(own) = resolve(&base, address).filter(|_| !address.is_empty()) {
                this.named.entry(own.to_string()).or_insert(value);
                base = own;
            }
            let anchors = [
                Some(fragment),
                value["$anchor"].as_str(),
                value["$dynamicAnchor"].as_str(),
            ];
            for anchor in anchors
                .into_iter()
                .flatten()
                .filter(|anchor| !anchor.is_empty())
            {
                this.named
                    .entry(format!("{base}#{anchor}"))
                    .or_insert(value);
            }
            if base != this.root_base {
                this.bases.insert(value, base.clone());
            }
            let items = value.as_array().into_iter().flatten();
            let inside = items.chain(value.as_object().into_iter().flat_map(|keys| keys.values()));
            pending.extend(
                inside
                    .filter(|value| value.is_object() || value.is_array())
                    .map(|value| (value, base.clone())),
            );
        }
        this
    }

    pub fn target(&self, from: &Value, reference: &str) -> Option<&'a Value> {
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let base = resolve(
            self.bases.get(&(from as _)).unwrap_or(&self.root_base),
            address,
        )?;
        let fragment = percent_decode_str(fragment).decode_utf8().ok()?;
        if !fragment.is_empty() && !fragment.starts_with('/') {
            return self.named.get(&format!("{base}#{fragment}")).copied();
        }
        // Many schemas give their parts an `id`, and still refer to them from the root.
        let own = self.named.get(base.as_str())?.pointer(&fragment);
        own.or_else(|| self.root.pointer(&fragment).filter(|_| address.is_empty()))
    }
}
