//! What generated fields say: mostly plausible, and now and then awkward.

pub(super) const ODD_CALL_IDS: &[&str] = &[
    "functions.read:0",
    "呼び出し",
    "a_call_id_that_is_longer_than_any_provider_takes_0123456789_0123456789",
];

pub(super) fn for_text(field: &str) -> &'static [&'static str] {
    match field {
        "workspace_root" => &["/w", "/w", "/srv/app", ""],
        "additional_workspace_roots"
        | "workspace_roots"
        | "temp_dir"
        | "working_directory"
        | "directory"
        | "permission_dir"
        | "session_paths"
        | "session_grant_paths"
        | "grant_paths" => &["/w", "/w/src", "/d", "/d/docs"],
        "path" | "grant_path" | "permission_path" => {
            &["/w/a.rs", "/w", "/d", "/d/docs/k", "/d/docs2", "/w/../etc", "a.rs"]
        }
        "command" | "permission_command" => &[
            "cargo test",
            "cargo test -q && git status",
            "git push --force",
            "cd /d; rm -rf docs",
            "echo $(id) > out",
            "env rm 'a b'",
            "make",
        ],
        "argv_prefix" | "prefix_rule" | "grant_prefix_rule" => &["cargo", "test", "git", "rm", "make"],
        "domain" | "targets" | "network_targets" | "grant_network_targets" => &[
            "pkg.example",
            "cdn.pkg.example:8443",
            "*.pkg.example",
            "package registries",
            "https://x.test/a",
            "*",
        ],
        "tool" | "tool_name" | "name" | "permission_tool_name" => {
            &["bash", "read", "write", "mcp.server/tool"]
        }
        "input" | "arguments" => &[
            r#"{"path": "/w/a.rs"}"#,
            r#"{"command":"make","n":1.10}"#,
            "{}",
            "",
            "[1]",
            "*** patch",
            r#"{"a":"\ud83d"}"#,
        ],
        "provider" => &["anthropic", "openai", "other"],
        "model" | "requested_model" | "family" => &["small", "large"],
        "request_id" => &["request0", "request1", "request2"],
        "mime_type" | "media_type" => &["image/png", "image/png", "application/pdf", "audio/wav"],
        "data_url" => &[
            "data:image/png;base64,iVBORw0K",
            "data:application/pdf;base64,JVBERg==",
            "data:image/png;base64,?",
        ],
        "options" | "answer" | "question_options" => &["tea", "milk"],
        "r#ref" | "refs" | "log_ref" => &["out/0", "out/1", "out/2"],
        "code" | "recovery" | "keywords" | "signature" | "intent" => &["db", "DB", "index", "watcher"],
        _ => &[
            "Red",
            "Red fox",
            "Red fox ran",
            "Fix the failing build",
            "  two\nlines ",
            " ",
            "naïve 語 🦀 \0 \u{1b}[31m \u{202e}",
            "</objective> & {tokens_used}",
        ],
    }
}

const THINKING: &str = r#"{"type":"thinking","thinking":"","signature":"c2ln"}"#;
const REASONING: &str = r#"{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "ZW5j"}"#;

pub(super) fn for_json(field: &str) -> &'static [&'static str] {
    match field {
        "item" => &[
            REASONING,
            r#"{"type":"reasoning","summary":[],"encrypted_content":"eA"}"#,
            r#"{"type":"reasoning"}"#,
        ],
        "native" => &[
            THINKING,
            REASONING,
            r#"{"type":"redacted_thinking","data":"ZW5j"}"#,
            r#"{"type":"thinking","thinking":"unsigned"}"#,
            r#"{"type":"text","text":"Red","citations":[]}"#,
            r#"{"type":"tool_use","id":"x","name":"x","input":{},"toolset_name":"set"}"#,
            r#"{"type":"server_tool_use","id":"srvtoolu_1","name":"web_search","input":{}}"#,
            r#"{"type":"web_search_tool_result","tool_use_id":"srvtoolu_1","content":[]}"#,
            r#"{"type":"message","id":"msg_1","role":"assistant","content":[{"type":"output_text","text":"Red"}]}"#,
            r#"{"type":"function_call","id":"fc_1","call_id":"x","name":"x","arguments":"{}"}"#,
            r#"{"type":"custom_tool_call","call_id":"x","name":"x","input":"x"}"#,
            r#"{"type":"web_search_call","id":"ws_1","status":"completed"}"#,
            r#"{"type":"image","source":{"type":"base64","media_type":"image/png","data":"iVBORw0KGgoAAAANSUhEUgAAAAEAAAAB"}}"#,
            "[]",
        ],
        "replacement" => &[
            r#"[{"type":"message","role":"user","content":[{"type":"input_text","text":"Red"}]},
                {"type":"ghost_snapshot"}, {"type":"compaction","encrypted_content":"ZW5j"}]"#,
            "{}",
        ],
        _ => &[
            r#"{"attempt": 1, "max_attempts": 3}"#,
            r#"{"z":1.10,"a":[1e400]}"#,
            r#""text""#,
            "18446744073709551616",
        ],
    }
}
