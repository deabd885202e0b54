//! Writes the JSON Schema of commands, answers and events from their declarations, and checks that the committed file
//! is current. The command prints that file, so no user's build needs a generator.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use super::Field;
use super::marks::wire_name;
use super::reference::{Presence, prose};
use crate::artifacts::{BlobRef, Content};
use crate::calls::OpenCall;
use crate::commands::{AnyCommand, answer_schemas};
use crate::goals::BudgetEdit;
use crate::{Actor, Bytes, Cost, Json, Kind, Scope, Seq, SessionId, SessionState, Sha256, Timestamp, TurnId};

/// The schema of a record, as `records!` puts it together.
pub(crate) struct Record {
    description: String,
    properties: Map<String, Value>,
    required: Vec<&'static str>,
}

impl Record {
    pub(crate) fn new(doc: &[&str]) -> Self {
        Self { description: prose(doc, " "), properties: Map::new(), required: Vec::new() }
    }

    pub(crate) fn field<T: Field + JsonSchema>(
        mut self,
        generator: &mut SchemaGenerator,
        name: &'static str,
        presence: Presence,
        doc: &[&str],
    ) -> Self {
        let mut schema = if matches!(presence, Presence::Required) && T::when_absent().is_none() {
            self.required.push(wire_name(name));
            generator.subschema_for::<T>()
        } else {
            // `null` is as good as leaving a field out.
            generator.subschema_for::<Option<T>>()
        };
        schema.insert("description".into(), prose(doc, " ").into());
        self.properties.insert(wire_name(name).into(), schema.into());
        self
    }

    pub(crate) fn finish(self) -> Schema {
        json_schema!({
            "description": self.description,
            "type": "object",
            "properties": self.properties,
            "required": self.required,
            "additionalProperties": false,
        })
    }
}

/// An event as `append` takes it and `log --json` prints it.
pub(crate) struct NewEvent;

macro_rules! schemas {
    ($($type:ident as $name:literal: |$generator:pat_param| $schema:tt;)+) => {$(
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                $name.into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )+};
}

schemas! {
    Seq as "Sequence": |_| {"description": "An event's place in its log.", "type": "integer", "minimum": 0};
    SessionId as "SessionId": |_| {"type": "string", "pattern": "^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$"};
    Timestamp as "Time": |_| {"description": "A time in RFC 3339.", "type": "string"};
    Cost as "Dollars": |_| {"type": "number", "minimum": 0};
    Sha256 as "Sha256": |_| {"type": "string", "pattern": "^[0-9a-fA-F]{64}$"};
    Bytes as "Bytes": |_| {"type": "string", "contentEncoding": "base64"};
    Json as "Json": |_| {"description": "Any JSON value."};
    BudgetEdit as "BudgetEdit": |_| {"type": ["integer", "null"], "minimum": 1};
    Content as "Content": |generator| {"anyOf": [{"type": "string"}, generator.subschema_for::<BlobRef>()]};
    SessionState as "SessionState": |_| {"description": "What is live in a session. It gains keys over time.", "type": "object"};
    OpenCall as "OpenCall": |_| {"type": "object", "required": ["turn_id", "call_id", "tool_name"]};
    NewEvent as "Event": |generator| {
        "type": "object",
        "properties": {
            "type": {"type": "string"},
            "payload": {"type": "object"},
            "turn_id": generator.subschema_for::<Option<TurnId>>(),
            "scope": generator.subschema_for::<Option<Scope>>(),
            "actor": generator.subschema_for::<Option<Actor>>(),
            "time": generator.subschema_for::<Option<Timestamp>>(),
            "inherited": {"type": "boolean"},
            "session_id": generator.subschema_for::<SessionId>(),
            "sequence": generator.subschema_for::<Seq>(),
        },
        "required": ["type"],
        "additionalProperties": false,
        "oneOf": payloads(generator),
    };
}

fn payloads(generator: &mut SchemaGenerator) -> Vec<Value> {
    let of_kind = |kind: &Kind| json!({"properties": {"type": {"const": kind.name()}, "payload": kind.json_schema(generator)}});
    Kind::ALL.iter().map(of_kind).collect()
}

fn render() -> Value {
    let mut generator = SchemaSettings::draft2020_12().into_generator();
    let command = generator.subschema_for::<AnyCommand>();
    generator.subschema_for::<NewEvent>();
    let mut definitions = Map::new();
    for (name, answer) in answer_schemas(&mut generator) {
        let line = |key: &str, value: Value| json!({"type": "object", "properties": {key: value}, "required": [key], "additionalProperties": false});
        let lines = [line("ok", answer.into()), line("error", json!({"$ref": "#/$defs/Error"}))];
        definitions.insert(format!("answer_to_{name}"), json!({"oneOf": lines}));
    }
    definitions.extend(generator.take_definitions(true));
    let error = json!({
        "type": "object",
        "properties": {"kind": {"type": "string"}, "message": {"type": "string"}},
        "required": ["kind", "message"],
    });
    definitions.insert("Error".into(), error);
    let mut schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A command for sessionlog drive",
        "description": "$defs also has Event, and answer_to_NAME for the line that answers each command.",
        "allOf": [command],
        "$defs": definitions,
    });
    // Another crate in the build may have told serde_json to keep keys in the order given.
    schema.sort_all_objects();
    schema
}

#[test]
fn the_published_schema_has_every_command_and_event_as_declared() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../cli/schema.json");
    let schema = render();
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        std::fs::write(path, format!("{schema:#}\n")).unwrap();
    }
    let committed: Value = std::fs::read_to_string(path).unwrap().parse().unwrap();
    assert!(committed == schema, "cli/schema.json is out of date: run this test with UPDATE_GOLDEN=1");
}
