//! Every kind of event. A number is stored in logs, so it is never changed or used again.

use super::kind::kinds;
use crate::{
    artifacts, attachments, calls, compaction, delegation, erasure, executions, family, files, goals,
    history, imports, inbox, permissions, planning, replies, routes, runs, session, steps, tasks, turns,
    usage, verification,
};

kinds! {
      1 session_configured                   session::SessionConfigured                 Session;
      2 session_workspace_roots_added        session::SessionWorkspaceRootsAdded        Session;
      3 session_model_route_updated          session::SessionModelRouteUpdated          Session;
      4 session_title_updated                session::SessionTitleUpdated               Session;
      5 session_provider_limit_updated       session::SessionProviderLimitUpdated       Session;
      6 session_mcp_catalog_updated          session::SessionMcpCatalogUpdated          Session;
      7 session_pin_set                      session::SessionPinSet                     Session;
      8 session_archive_set                  session::SessionArchiveSet                 Session;
      9 session_touched                      session::SessionTouched                    Session;
     10 session_vcs_updated                  session::SessionVcsUpdated                 Session;
     11 session_cleared                      session::SessionCleared                    Session;
     12 session_forked                       session::SessionForked                     Engine;
     13 work_dir_added                       session::WorkDirAdded                      Session;
     14 work_dir_described                   session::WorkDirDescribed                  Session;
     15 work_dir_removed                     session::WorkDirRemoved                    Session;
     16 custom                               session::Custom                            Ignorable;
     17 lost                                 session::Lost                              Engine;
     18 log_repaired                         session::LogRepaired                       Engine;
     19 text_erased                          erasure::TextErased                        Engine;

     30 user_message                         turns::UserMessage                         Turn;
     31 turn_configured                      turns::TurnConfigured                      Turn;
     32 turn_continuation_started            turns::TurnContinuationStarted             Turn;
     33 turn_work_state_updated              turns::TurnWorkStateUpdated                Turn;
     34 turn_retry_scheduled                 turns::TurnRetryScheduled                  Turn;
     35 turn_done                            turns::TurnDone                            Turn;
     36 turn_error                           turns::TurnError                           Turn;
     37 turn_canceled                        turns::TurnCanceled                        Turn;
     38 prompt_compiled                      turns::PromptCompiled                      Turn;

     40 turn_started                         steps::TurnStarted                         Turn;
     41 request_sent                         steps::RequestSent                         Ignorable;
     42 reply_placed                         steps::ReplyPlaced                         Ignorable;
     43 loop_limits_set                      steps::LoopLimitsSet                       Session;
     44 route_attached                       steps::RouteAttached                       Session;
     45 instructions_set                     steps::InstructionsSet                     Ignorable;
     46 command_posted                       steps::CommandPosted                       Mail;
     47 start_claimed                        steps::StartClaimed                        Ignorable;

     50 assistant_reply                      replies::AssistantReply                    Turn;
     51 assistant_commit                     replies::AssistantCommit                   Turn;
     52 assistant_worklog_commit             replies::AssistantWorklogCommit            Turn;
     53 reasoning_delta                      replies::ReasoningDelta                    Turn;
     54 anthropic_thinking_committed         replies::AnthropicThinkingCommitted        Turn;
     55 openai_reasoning_committed           replies::OpenaiReasoningCommitted          Turn;
     56 assistant_preview_delta              replies::AssistantPreviewDelta             Ephemeral;
     57 assistant_preview_reset              replies::AssistantPreviewReset             Ephemeral;

     70 tool_call_declared                   calls::ToolCallDeclared                    Turn;
     71 tool_call_batch                      calls::ToolCallBatch                       Turn;
     72 tool_exec_start                      calls::ToolExecStart                       Turn;
     73 tool_exec_end                        calls::ToolExecEnd                         Turn;
     74 tool_call_delta                      calls::ToolCallDelta                       Ephemeral;
     75 tool_exec_output                     calls::ToolExecOutput                      Ephemeral;

     90 execution_declared                   executions::ExecutionDeclared              Turn;
     91 execution_started                    executions::ExecutionStarted               Turn;
     92 execution_output                     executions::ExecutionOutput                Ephemeral;
     93 execution_background_started         executions::ExecutionBackgroundStarted     Turn;
     94 execution_background_observed        executions::ExecutionBackgroundObserved    Turn;
     95 execution_background_ready           executions::ExecutionBackgroundReady       Turn;
     96 execution_background_exited          executions::ExecutionBackgroundExited      Turn;
     97 execution_background_lost            executions::ExecutionBackgroundLost        Turn;
     98 execution_stop_requested             executions::ExecutionStopRequested         Attributed;
     99 terminal_command_recorded            executions::TerminalCommandRecorded        Attributed;

    110 session_permission_mode_updated      permissions::SessionPermissionModeUpdated  Session;
    111 grant_added                          permissions::GrantAdded                    Attributed,
        version 2 after 1 permissions::GrantAddedV1;
    112 grant_revoked                        permissions::GrantRevoked                  Attributed;
    113 call_authorized                      permissions::CallAuthorized                Turn;
    114 permission_requested                 permissions::PermissionRequested           Request;
    115 permission_resolved                  permissions::PermissionResolved            Request;
    116 execution_approval_requested         permissions::ExecutionApprovalRequested    Request;
    117 execution_approval_resolved          permissions::ExecutionApprovalResolved     Request;

    130 question_requested                   inbox::QuestionRequested                   Request;
    131 question_answered                    inbox::QuestionAnswered                    Request;
    132 prompt_opened                        inbox::PromptOpened                        Attributed;
    133 prompt_resolved                      inbox::PromptResolved                      Attributed;
    134 prompt_withdrawn                     inbox::PromptWithdrawn                     Attributed;
    135 prompt_advice_added                  inbox::PromptAdviceAdded                   Attributed;

    150 goal_set                             goals::GoalSet                             Attributed;
    151 goal_edited                          goals::GoalEdited                          Attributed;
    152 goal_status_changed                  goals::GoalStatusChanged                   Attributed;
    153 goal_usage_recorded                  goals::GoalUsageRecorded                   Attributed;
    154 goal_verdict_recorded                goals::GoalVerdictRecorded                 Attributed;
    155 goal_notice_delivered                goals::GoalNoticeDelivered                 Attributed;
    156 goal_cleared                         goals::GoalCleared                         Attributed;
    157 goal_limits_set                      goals::GoalLimitsSet                       Attributed;
    158 goal_spending_recorded               goals::GoalSpendingRecorded                Ignorable;

    170 task_created                         tasks::TaskCreated                         Attributed;
    171 task_progress_updated                tasks::TaskProgressUpdated                 Attributed;
    172 task_blocked                         tasks::TaskBlocked                         Attributed;
    173 task_completed                       tasks::TaskCompleted                       Attributed;
    174 task_reviewed                        tasks::TaskReviewed                        Attributed;
    175 task_removed                         tasks::TaskRemoved                         Attributed;
    176 tasks_restored                       tasks::TasksRestored                       Attributed;

    190 plan_recorded                        planning::PlanRecorded                     Attributed;
    191 review_recorded                      planning::ReviewRecorded                   Turn;
    192 planning_started                     planning::PlanningStarted                  Attributed;
    193 planning_ended                       planning::PlanningEnded                    Attributed;
    194 planning_answers_cleared             planning::PlanningAnswersCleared           Attributed;
    195 board_set                            planning::BoardSet                         Attributed;
    196 checklist_set                        planning::ChecklistSet                     Attributed;
    197 task_result_recorded                 planning::TaskResultRecorded               Attributed;

    210 verification_started                 verification::VerificationStarted          Attributed;
    211 verification_finished                verification::VerificationFinished         Attributed;
    212 verification_reset                   verification::VerificationReset            Attributed;
    213 input_queued                         inbox::InputQueued                         Attributed;
    214 input_dequeued                       inbox::InputDequeued                       Attributed;

    230 agent_handoff                        delegation::AgentHandoff                   Turn;
    231 agent_handoff_preview                delegation::AgentHandoffPreview            Ephemeral;
    232 agent_result                         delegation::AgentResult                    Turn;
    233 agent_result_reused                  delegation::AgentResultReused              Turn;

    240 child_started                        family::ChildStarted                       Ignorable;
    241 child_spending_seen                  family::ChildSpendingSeen                  Ignorable;
    242 allowance_copied                     family::AllowanceCopied                    Ignorable;

    250 turn_provider_usage_recorded         usage::TurnProviderUsageRecorded           Turn;
    251 turn_provider_usage_reported         usage::TurnProviderUsageReported           Turn;
    252 context_fill_recorded                usage::ContextFillRecorded                 Attributed;
    253 usage_itemized                       usage::UsageItemized                       Ignorable;

    260 hook_verdict_recorded                calls::HookVerdictRecorded                 Ignorable;
    261 hook_result_recorded                 calls::HookResultRecorded                  Ignorable;

    270 context_pruned                       compaction::ContextPruned                  Turn;
    271 context_compaction_started           compaction::ContextCompactionStarted       Turn;
    272 context_compaction_failed            compaction::ContextCompactionFailed        Turn;
    273 session_history_continuation_updated compaction::Continuation                   Turn;
    274 session_history_checkpoint           compaction::SessionHistoryCheckpoint       Session;

    290 system_message_added                 history::SystemMessageAdded                Attributed;
    291 message_native_stored                history::MessageNativeStored               Attributed;
    292 assistant_message_edited             history::AssistantMessageEdited            Attributed;
    293 context_item_excluded                history::ContextItemExcluded               Session;
    294 history_rewound                      history::HistoryRewound                    Session;
    295 history_rewound_before               history::HistoryRewoundBefore              Session;
    296 system_message_kept                  history::SystemMessageKept                 Ignorable;
    297 message_annotated                    history::MessageAnnotated                  Ignorable;

    310 run_started                          runs::RunStarted                           Attributed;
    311 run_routed                           runs::RunRouted                            Attributed;
    312 run_fact_added                       runs::RunFactAdded                         Attributed;
    313 run_reflection_added                 runs::RunReflectionAdded                   Attributed;
    314 run_trajectory_written               runs::RunTrajectoryWritten                 Attributed;
    315 run_note_added                       runs::RunNoteAdded                         Attributed;
    316 run_finished                         runs::RunFinished                          Attributed;
    317 run_canceled                         runs::RunCanceled                          Attributed;
    318 run_resumed                          runs::RunResumed                           Attributed;
    319 run_attachment_removed               runs::RunAttachmentRemoved                 Attributed;

    330 file_read                            files::FileRead                            Attributed;
    331 file_written                         files::FileWritten                         Attributed;
    332 file_deleted                         files::FileDeleted                         Attributed;
    333 workspace_write_restored             files::WorkspaceWriteRestored              Session;

    350 attachment_staged                    attachments::AttachmentStaged              Attributed;
    351 attachment_unstaged                  attachments::AttachmentUnstaged            Attributed;

    370 artifact_saved                       artifacts::ArtifactSaved                   Engine;
    371 artifacts_purged                     artifacts::ArtifactsPurged                 Engine;

    390 source_record                        imports::SourceRecord                      Ignorable;
    391 import_progressed                    imports::ImportProgressed                  Session;
    392 import_described                     imports::ImportDescribed                   Ignorable;
    393 import_covered                       imports::ImportCovered                     Ignorable;
    394 session_superseded                   imports::SessionSuperseded                 Ignorable;
    395 call_observed                        imports::CallObserved                      Ignorable;

    410 route_named                          routes::RouteNamed                         Route;
    411 route_session_overridden             routes::RouteSessionOverridden             Route;
    412 route_session_override_cleared       routes::RouteSessionOverrideCleared        Route;
    413 route_model_overridden               routes::RouteModelOverridden               Route;
    414 route_model_override_cleared         routes::RouteModelOverrideCleared          Route;
    415 route_tool_feedback_set              routes::RouteToolFeedbackSet               Route;
    416 route_fallback_pinned                routes::RouteFallbackPinned                Route;
    417 route_fallback_cleared               routes::RouteFallbackCleared               Route;
    418 epoch_started                        routes::EpochStarted                       Route;
    419 epoch_touched                        routes::EpochTouched                       Route;
    420 last_contact_updated                 routes::LastContactUpdated                 Store;
}
