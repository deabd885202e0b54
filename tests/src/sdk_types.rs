//! Checks JSON against the TypeScript types of the vendors' own SDKs, which `tests/sdk-types` installs.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

/// A value, and the type of `tests/sdk-types/wire.ts` that it must have.
pub struct Sample {
    /// Names it in a failure.
    pub label: String,
    /// The type.
    pub type_name: &'static str,
    /// The value. A key that the type does not know is a fault too.
    pub value: Value,
}

/// The samples that the compiler refuses, each as its label and the compiler's words.
///
/// # Panics
///
/// If the compiler cannot be run, or fails over something other than a sample.
pub fn faults(samples: &[Sample]) -> Vec<(String, String)> {
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("sdk-types");
    // Inside the project, so that the SDKs are found.
    let folder = tempfile::tempdir_in(&project).expect("a folder for the samples");
    let mut source = String::from("import type * as wire from '../wire.js';\n");
    for Sample { type_name, value, .. } in samples {
        // TypeScript counts these two as line breaks, and a line must be a sample.
        let json = value.to_string().replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029");
        writeln!(source, "({json}) satisfies wire.{type_name};").expect("writing to a string");
    }
    let config = r#"{"extends": "../tsconfig.json", "include": ["samples.ts"]}"#;
    std::fs::write(folder.path().join("samples.ts"), source).expect("writing the samples");
    std::fs::write(folder.path().join("tsconfig.json"), config).expect("writing the settings");

    let compiler = project.join("node_modules/typescript/bin/tsc");
    let output = Command::new("node").arg(compiler).current_dir(&folder).output().expect("running node");
    let report = String::from_utf8_lossy(&output.stdout);
    let mut faults: Vec<(String, String)> = Vec::new();
    for line in report.lines() {
        let number = line.strip_prefix("samples.ts(").and_then(|rest| rest.split(',').next()?.parse().ok());
        match (number.and_then(|number: usize| samples.get(number.checked_sub(2)?)), faults.last_mut()) {
            (Some(sample), _) => faults.push((sample.label.clone(), line.into())),
            (None, Some((_, words))) if line.starts_with(' ') => words.extend(["\n", line]),
            _ => panic!("the compiler failed:\n{report}"),
        }
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() || !faults.is_empty(), "run `npm ci` in tests/sdk-types:\n{stderr}");
    faults
}
