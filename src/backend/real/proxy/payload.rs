//! The body of a client's request, in the model's terms.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    mirror::decode,
    route::{Resource, Route},
};
use crate::{
    api::{Object, wire},
    apiserver::{Body, DeleteOptions, Edit, Lock},
};

const PROTOBUF_MAGIC: &[u8] = b"k8s\0";

fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let length = bytes.iter().take(9).position(|byte| byte & 0x80 == 0)? + 1;
    let digits = bytes.split_off(..length)?;
    Some(digits.iter().rev().fold(0, |number, digit| number << 7 | usize::from(digit & 0x7f)))
}

/// A field of a protobuf message that comes before any field of fixed width.
fn field(mut message: &[u8], number: usize) -> Option<&[u8]> {
    loop {
        let (tag, value) = (varint(&mut message)?, varint(&mut message)?);
        let has_length = tag & 7 == 2;
        let content = message.split_off(..if has_length { value } else { 0 })?;
        if tag >> 3 == number {
            return Some(content);
        }
    }
}

/// Clients send built-in kinds as protobuf, of which only the names are read. The reply has the rest, in JSON.
pub fn read(body: &[u8]) -> Value {
    let Some(envelope) = body.strip_prefix(PROTOBUF_MAGIC) else {
        return serde_json::from_slice(body).unwrap_or_default();
    };
    let meta = field(envelope, 2).and_then(|object| field(object, 1)).unwrap_or_default();
    let text = |number| String::from_utf8_lossy(field(meta, number).unwrap_or_default());
    json!({"metadata": {"name": text(1), "generateName": text(2)}})
}

/// `seen` was stored when the request reached the proxy, so its sender can have known nothing newer. `after` stands in
/// for an object that was sent as protobuf.
pub fn body(route: &Route, resource: &Resource, sent: Value, seen: Option<Object>, after: Option<&Object>) -> Body {
    let whole = || {
        let readable = sent.get("kind").and_then(|_| decode(sent.clone()).ok());
        let meta = json!({"name": sent["metadata"]["name"], "generateName": sent["metadata"]["generateName"]});
        let bare =
            || decode(json!({"apiVersion": resource.api_version, "kind": resource.kind.name(), "metadata": meta}));
        readable.or_else(|| after.cloned()).or_else(|| bare().ok())
    };
    let body = match route.verb {
        "get" => Some(Body::Get),
        "delete" => Some(Body::Delete(DeleteOptions {
            propagation: serde_json::from_value(sent["propagationPolicy"].clone()).ok(),
            grace_seconds: sent["gracePeriodSeconds"].as_i64(),
            ..DeleteOptions::default()
        })),
        "create" if route.subresource.is_empty() => whole().map(Body::Create),
        "update" => whole().map(|sent| Body::Update { sent, meant: None }),
        _ => seen.map(|basis| Body::Edit(edit(basis, route.api_version.clone(), sent.clone()))),
    };
    body.unwrap_or_else(|| Body::MergePatch(Arc::new(sent)))
}

/// Any patch but a JSON patch is read as a merge patch, which is near enough to show what a refused one was for.
fn edit(basis: Object, api_version: String, patch: Value) -> Edit {
    let lock = if patch["metadata"]["resourceVersion"].is_string() { Lock::Version } else { Lock::None };
    let apply = move |object: &mut Object| {
        let mut value = wire::encode(object, &api_version);
        match serde_json::from_value::<json_patch::Patch>(patch.clone()) {
            Ok(operations) => _ = json_patch::patch(&mut value, &operations),
            Err(_) => json_patch::merge(&mut value, &patch),
        }
        if let Some(patched) =
            decode(value).ok().filter(|it| std::mem::discriminant(it) == std::mem::discriminant(object))
        {
            *object = patched;
        }
    };
    Edit { basis, lock, apply: Arc::new(apply) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_are_read_from_protobuf_and_a_cut_message_has_none() {
        let message = b"k8s\0\x0a\x04\x0a\x02v1\x12\x0a\x0a\x08\x0a\x00\x12\x02a-\x38\x01";
        assert_eq!(read(message), json!({"metadata": {"name": "", "generateName": "a-"}}));
        for length in PROTOBUF_MAGIC.len()..message.len() {
            assert_eq!(read(&message[..length])["metadata"]["generateName"], "");
        }
    }
}
