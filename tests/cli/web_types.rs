//! `src/web/api.d.ts` declares the types that the pages really get, so that `tsc` checks the scripts against them.

use std::fs;
use std::path::Path;

use agentcov::serve::dashboard::PageTypes;
use schemars::generate::SchemaSettings;
use serde_json::Value;

/// The TypeScript type for a JSON schema, whose fields are indented by `depth` levels.
fn type_of(schema: &Value, depth: usize) -> String {
    let each = |key: &str, convert: &dyn Fn(&Value) -> String| -> Option<Vec<String>> {
        Some(schema[key].as_array()?.iter().map(convert).collect())
    };
    let nested = |schema: &Value| type_of(schema, depth);
    if let Some(reference) = schema["$ref"].as_str() {
        return reference.trim_start_matches("#/$defs/").into();
    } else if let Some(constant) = schema.get("const") {
        return constant.to_string();
    }
    let with_type = |name: &Value| {
        let mut single = schema.clone();
        single["type"] = name.clone();
        nested(&single)
    };
    let alternatives = each("enum", &Value::to_string)
        .or_else(|| each("oneOf", &nested))
        .or_else(|| each("anyOf", &nested))
        .or_else(|| each("type", &with_type));
    if let Some(alternatives) = alternatives {
        return alternatives.join(" | ");
    }
    match schema["type"].as_str() {
        Some("integer") => "number".into(),
        Some("array") => match (each("prefixItems", &nested), schema["maxItems"].as_u64()) {
            (Some(items), _) => format!("[{}]", items.join(", ")),
            (None, Some(length)) => {
                format!("[{}]", vec![nested(&schema["items"]); length as usize].join(", "))
            }
            (None, None) => format!("Array<{}>", nested(&schema["items"])),
        },
        Some("object") => object_type(schema, depth),
        Some(simple) => simple.into(),
        None => panic!("no TypeScript type for {schema}"),
    }
}

fn object_type(schema: &Value, depth: usize) -> String {
    let Some(fields) = schema["properties"].as_object() else {
        let numbered = schema["patternProperties"].as_object().and_then(|patterns| patterns.values().next());
        return format!(
            "Record<string, {}>",
            type_of(numbered.unwrap_or(&schema["additionalProperties"]), depth)
        );
    };
    let indent = "  ".repeat(depth);
    let field = |(name, field): (&String, &Value)| {
        let is_required =
            schema["required"].as_array().is_some_and(|names| names.contains(&name.as_str().into()));
        format!("{indent}  {name}{}: {};\n", if is_required { "" } else { "?" }, type_of(field, depth + 1))
    };
    format!("{{\n{}{indent}}}", fields.iter().map(field).collect::<String>())
}

#[test]
fn the_front_ends_types_are_those_of_the_schemas() {
    let generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let root = generator.into_root_schema_for::<PageTypes<'_>>().to_value();
    let declare = |(name, schema)| format!("  type {name} = {};\n", type_of(schema, 1));
    let types: String = root["$defs"].as_object().unwrap().iter().map(declare).collect();
    let text = format!(
        "// Generated from the Rust types by `UPDATE_SCHEMAS=1 cargo test schemas`.\n\ndeclare namespace Api {{\n{types}}}\n"
    );
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/web/api.d.ts");
    if std::env::var_os("UPDATE_SCHEMAS").is_some() {
        fs::write(&file, &text).unwrap();
    }
    assert!(
        fs::read_to_string(&file).is_ok_and(|kept| kept == text),
        "out of date: run with UPDATE_SCHEMAS=1"
    );
}
