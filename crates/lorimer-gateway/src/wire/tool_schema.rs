//! A tool's schema, as every provider takes it: one object at the root.

use serde_json::{Map, Value, json};

use super::{list, text};

/// Adds the two fields that some providers demand and some clients leave out, and merges any alternatives at the
/// root, which Anthropic and OpenAI reject. The description then says which arguments go together.
pub(super) fn schema(parameters: &Value) -> Value {
    let mut schema = parameters.as_object().cloned().unwrap_or_default();
    for keyword in ["allOf", "anyOf", "oneOf"] {
        let Some(branches) = schema.shift_remove(keyword) else { continue };
        let branches: Vec<&Value> =
            list(&branches).iter().map(|branch| resolve(branch, parameters)).collect();
        merge(&mut schema, &branches, keyword == "allOf");
    }
    schema.insert("type".to_owned(), "object".into());
    schema.entry("properties").or_insert(json!({}));
    schema.into()
}

fn resolve<'a>(branch: &'a Value, root: &'a Value) -> &'a Value {
    text(&branch["$ref"]).strip_prefix('#').and_then(|pointer| root.pointer(pointer)).unwrap_or(branch)
}

fn merge(schema: &mut Map<String, Value>, branches: &[&Value], all_hold: bool) {
    let mut forms = Map::new();
    for (name, property) in branches.iter().filter_map(|branch| branch["properties"].as_object()).flatten() {
        if let Value::Array(known) = forms.entry(name).or_insert(json!([]))
            && !known.contains(property)
        {
            known.push(property.clone());
        }
    }
    let mut properties = schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    for (name, forms) in forms {
        let merged = match list(&forms) {
            [only] => only.clone(),
            _ => json!({if all_hold { "allOf" } else { "anyOf" }: forms}),
        };
        properties.entry(name).or_insert(merged);
    }
    let mut required = schema.get("required").map(list).unwrap_or_default().to_vec();
    for name in branches.iter().flat_map(|branch| list(&branch["required"])) {
        let is_always_needed =
            all_hold || branches.iter().all(|branch| list(&branch["required"]).contains(name));
        if is_always_needed && !required.contains(name) {
            required.push(name.clone());
        }
    }
    schema.insert("properties".to_owned(), properties.into());
    schema.insert("required".to_owned(), required.into());
    if !all_hold {
        let about = schema.get("description").map(text).unwrap_or_default();
        let forms: Vec<String> = branches.iter().map(|branch| branch.to_string()).collect();
        let description =
            format!("{about}\nThe arguments must match one of these schemas:\n{}", forms.join("\n"));
        schema.insert("description".to_owned(), description.trim_start().into());
    }
}
