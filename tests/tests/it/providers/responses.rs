use super::*;

fn response(output: Value) -> Value {
    json!({"id": "resp_a", "model": "m", "status": "completed", "output": output})
}

fn reasoning() -> Value {
    json!({"type": "reasoning", "id": "rs_a", "summary": [], "encrypted_content": "e"})
}

fn approval_request() -> Value {
    json!({"type": "mcp_approval_request", "id": "mcpr_a", "server_label": "mail", "name": "send", "arguments": "{}"})
}

/// One call of each built-in tool that the host runs.
pub(super) fn built_in_calls() -> Value {
    response(json!([
        reasoning(),
        {"type": "apply_patch_call", "id": "apc_a", "call_id": "patch", "status": "completed",
         "operation": {"type": "create_file", "path": "a", "diff": "+a"}},
        {"type": "shell_call", "id": "sh_a", "call_id": "shell", "status": "completed",
         "action": {"commands": ["pwd"]}, "environment": {"type": "local"}},
        {"type": "local_shell_call", "id": "lsh_a", "call_id": "local", "status": "completed",
         "action": {"type": "exec", "command": ["pwd"], "env": {}}},
        {"type": "computer_call", "id": "cu_a", "call_id": "computer", "status": "completed",
         "pending_safety_checks": [], "actions": [{"type": "screenshot"}]},
        {"type": "tool_search_call", "id": "tsc_a", "call_id": "search", "execution": "client",
         "status": "completed", "arguments": {"query": "mail"}},
        {"type": "custom_tool_call", "id": "ctc_a", "call_id": "custom", "name": "sql", "input": "select 2"},
        approval_request(),
    ]))
}

#[test]
fn a_built_in_call_and_its_output_go_back_in_their_own_types() {
    let mut host = Host::new(Format::OpenaiResponses);
    host.receive(built_in_calls());
    let calls = host.run_calls_with(&screenshot());
    let tools: Vec<_> = calls.iter().map(Call::tool_name).collect();
    assert_eq!(
        tools,
        [
            "apply_patch",
            "shell",
            "local_shell",
            "computer",
            "tool_search",
            "sql",
            "mcp_approval_request__mail__send"
        ]
    );
    assert_eq!(calls[3].input(), r#"{"actions":[{"type":"screenshot"}]}"#);

    let input = host.messages();
    assert_eq!(json!(input[1..9]), built_in_calls()["output"]);
    let outputs = [
        "apply_patch_call_output",
        "shell_call_output",
        "local_shell_call_output",
        "computer_call_output",
        "tool_search_output",
        "custom_tool_call_output",
        "mcp_approval_response",
    ];
    assert_eq!(types(&json!(input[9..16])), outputs);
}

#[test]
fn what_the_server_ran_is_not_handed_to_the_host_and_goes_back_as_it_came() {
    let output = json!([
        reasoning(),
        {"type": "tool_search_call", "id": "tsc_a", "call_id": null, "execution": "server", "arguments": {}},
        {"type": "tool_search_output", "id": "tso_a", "call_id": null, "execution": "server", "tools": []},
        {"type": "shell_call", "id": "sh_a", "call_id": "c", "action": {"commands": ["rm -r out"]},
         "environment": {"type": "container_reference", "container_id": "box"}},
        {"type": "shell_call_output", "id": "sho_a", "call_id": "c", "output": []},
        {"type": "message", "id": "msg_a", "role": "assistant",
         "content": [{"type": "output_text", "text": "Gone.", "annotations": []}]},
    ]);
    let mut host = Host::new(Format::OpenaiResponses);
    host.receive(response(output.clone()));
    assert!(host.run_calls().is_empty() && !host.session.should_continue());
    assert_eq!(json!(host.messages()[1..]), output);
}

#[test]
fn the_host_answers_an_mcp_approval_with_its_result() {
    for (output, approve) in [(Output::success("yes"), true), (Output::failure("no"), false)] {
        let mut host = Host::new(Format::OpenaiResponses);
        assert!(!host.receive(response(json!([approval_request()]))).ends_turn());
        host.run_calls_with(&output);
        assert!(host.session.should_continue());
        let answer = &host.messages()[2];
        assert_eq!((&answer["approval_request_id"], &answer["approve"]), (&json!("mcpr_a"), &json!(approve)));
    }
}

#[test]
fn a_calls_namespace_can_be_seen_and_goes_back() {
    let call = json!({"type": "function_call", "id": "fc_a", "call_id": "c", "name": "f", "arguments": "{}", "namespace": "crm"});
    let mut host = Host::new(Format::OpenaiResponses);
    assert_eq!(host.receive(response(json!([call]))).reply.blocks[0].namespace().unwrap(), "crm");
    assert_eq!(host.messages()[1], call);
}

#[test]
fn deepseeks_reasoning_goes_back_to_deepseek_alone() {
    let thought = json!({"type": "reasoning", "id": "1", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]});
    let call = json!({"type": "function_call", "id": "2", "call_id": "c", "name": "f", "arguments": "{}"});
    let mut host = Host::new(Api::new(Format::OpenaiResponses).vendor("deepseek"));
    host.receive(response(json!([thought, call])));
    assert_eq!(host.messages()[1], thought);
    assert!(!host.request_for(Format::OpenaiResponses).to_string().contains("Hm."));
}

#[test]
fn a_cut_off_call_never_runs_and_an_unfinished_response_is_no_reply() {
    let mut cut =
        response(json!([{"type": "function_call", "call_id": "c", "name": "f", "arguments": "{\"a"}]));
    (cut["status"], cut["incomplete_details"]) =
        (json!("incomplete"), json!({"reason": "max_output_tokens"}));
    let mut host = Host::new(Format::OpenaiResponses);
    host.receive(cut.clone());
    assert_eq!(host.run_calls(), [""; 0]);
    host.request();
    for status in ["queued", "in_progress", "failed"] {
        cut["status"] = status.into();
        assert!(ModelReply::from_openai_responses(&cut.to_string()).is_err(), "{status}");
    }
}

#[test]
fn a_call_keeps_its_id_only_with_the_reasoning_before_it() {
    let call = json!({"type": "function_call", "id": "fc_a", "call_id": "c", "name": "f", "arguments": "{}"});
    let empty = json!({"type": "message", "id": "msg_a", "role": "assistant", "content": [{"type": "output_text", "text": ""}]});
    let sent = |between: &Value| {
        let mut host = Host::new(Format::OpenaiResponses);
        host.receive(response(json!([reasoning(), between, call])));
        host.messages()
    };
    assert_eq!(json!(sent(&empty)[1..4]), json!([reasoning(), empty, call]));
    let without_private = sent(&json!({"type": "private_to_an_agent"}));
    assert_eq!((&without_private[1]["call_id"], without_private[1].get("id")), (&json!("c"), None));
}
