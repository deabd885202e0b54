// @ts-check
// The JSON document that the page shows. Everything in it is computed by the exporter: the page
// holds no rule about goals, tasks, permissions or usage. An optional field may be absent or null.
// Text is given as it was stored; making it safe to show is the page's job.

/**
 * @typedef {object} SessionReport
 * @property {Summary} session
 * @property {EventRow[]} events One for each event, in order. Never empty.
 * @property {StateChange[]} changes In order of sequence.
 * @property {CallRow[]} calls In order of sequence.
 * @property {TokenPoint[]} tokens In order of sequence.
 * @property {FillPoint[]} fill In order of sequence.
 */

/**
 * @typedef {object} Summary
 * @property {string} id
 * @property {string?} [title]
 * @property {string} project
 * @property {string?} [workspace]
 * @property {string[]} models
 * @property {string?} [started] The first and the last time of its own work.
 * @property {string?} [ended]
 * @property {string} digest Of the stored session, through the last event.
 * @property {boolean} redacted Whether secrets were masked in this copy.
 * @property {boolean} has_index Whether it is part of a site.
 * @property {number} lost_events
 * @property {{calls: number, denied: number, ran_without_approval: number}} totals As `audit` gives them.
 * @property {Tokens} tokens The session's own: inherited history is not counted.
 * @property {number?} [cost] In dollars, only if one was recorded.
 * @property {number?} [estimated_cost]
 * @property {SessionLink[]} relatives
 */

/**
 * @typedef {object} SessionLink
 * @property {string} id
 * @property {string?} [title]
 * @property {"parent" | "sub_agent" | "fork" | "copy"} relation
 * @property {boolean} exported Whether its report lies beside this one, as `<id>.html`.
 */

/**
 * @typedef {object} Tokens
 * @property {number} uncached_input_tokens
 * @property {number} output_tokens
 * @property {number} cache_read_tokens
 * @property {number} cache_write_tokens
 */

/**
 * @typedef {object} EventRow
 * @property {number} sequence
 * @property {string?} time RFC 3339.
 * @property {string} type The event's type, such as `tool_exec_end`.
 * @property {"user" | "assistant" | "tool" | "permission" | "plan" | "other"} group `plan` is the goal
 *   and the tasks. `other` is bookkeeping, and is shown as one quiet line until it is unfolded.
 * @property {string} title A word or two: "User", "Assistant", "Bash result", "Task completed".
 * @property {string?} [note] The rest of the heading: a model, an exit code, a task's title, an actor.
 * @property {RowPart[]?} [parts]
 * @property {boolean?} [failed] An error, a failed call or a denial.
 * @property {boolean?} [inherited] Whether it repeats another session's history.
 * @property {boolean?} [rewound] Whether a rewind or an exclusion took it out of the conversation.
 * @property {boolean?} [hidden] Whether it is a framework adapter's own record, which no list shows.
 * @property {number?} [call] For a result, the event that made its call.
 */

/**
 * @typedef {object} RowPart
 * @property {"text" | "reasoning" | "call" | "code"} kind `call` is a tool's input; `code` is its
 *   output, or anything else that needs a fixed-width font.
 * @property {string?} [label] For a call, the tool's name.
 * @property {string} text A call's input reads best as its command, or as `name: value` lines.
 * @property {MarkupNode[]?} [markup] The text's Markdown, if it has any.
 * @property {FileChange?} [change] If the text is a diff.
 */

/**
 * Text, or an element's name and its children.
 * @typedef {string | {0: string, 1: MarkupNode[]}} MarkupNode
 */

/**
 * @typedef {object} FileChange
 * @property {string} path
 * @property {"added" | "edited" | "deleted"} action
 * @property {boolean} made False if its call failed or never ran.
 * @property {number} lines_added
 * @property {number} lines_removed
 */

/**
 * From `sequence` on, the item `id` of `section` is `item`. Only what an event changed is listed,
 * so a session with thousands of tasks costs one entry for each change to one task.
 * @typedef {object} StateChange
 * @property {number} sequence
 * @property {StateSection} section
 * @property {string} id Unique in its section. Items are shown in the order that they first appear.
 * @property {StateItem?} [item] Absent when the item was removed.
 */

/** @typedef {"mode" | "goal" | "pending" | "tasks" | "grants"} StateSection */

/**
 * @typedef {object} StateItem
 * @property {string} text The mode, objective, title, rule or request.
 * @property {string?} [status] A goal's or task's status, `allow` or `deny`, or a request's kind.
 * @property {string?} [detail] A note, a reason, or who granted it.
 * @property {string?} [parent] The id of a task's parent.
 * @property {number?} [tokens_used] Of a goal.
 * @property {number?} [token_budget] Of a goal.
 */

/**
 * A call, as the audit has it.
 * @typedef {object} CallRow
 * @property {number} sequence The event that made it.
 * @property {string} call_id
 * @property {string} tool
 * @property {string} subject The command, path, host or input.
 * @property {string} outcome
 * @property {"allow" | "ask" | "deny" | "lapsed" | "not recorded"} approval
 * @property {boolean} unapproved Whether it ran, or may have, with no recorded allow.
 * @property {boolean} inherited
 * @property {string?} [warning]
 * @property {string[]} risks
 * @property {{sequence: number, verdict: string, reason: string, actor?: string | null}[]} decisions
 * @property {string} told What the model was told of a refusal or a cancellation.
 * @property {number?} [result_sequence]
 */

/**
 * The session's own running totals after the event `sequence`, with the cost so far if recorded.
 * @typedef {Tokens & {sequence: number, cost?: number | null}} TokenPoint
 */

/**
 * How full the model's context was from the event `sequence` on.
 * @typedef {object} FillPoint
 * @property {number} sequence
 * @property {number} tokens
 * @property {number?} [limit] Only if it was recorded.
 */

/**
 * The data of a site's index.
 * @typedef {object} SiteIndex
 * @property {SessionRow[]} sessions
 * @property {RiskyCall[]} risky
 * @property {Record<string, string>} risk_titles By name.
 * @property {string[]} unpriced_models
 * @property {string} prices_date
 * @property {number} left_out How many sessions were unreadable or superseded.
 */

/**
 * @typedef {object} SessionRow
 * @property {string} session_id
 * @property {string} title
 * @property {string} project
 * @property {string} model
 * @property {string?} time Of its last activity.
 * @property {string?} relation What it is to its parent.
 * @property {string?} unfinished What it left open.
 * @property {number} tool_calls
 * @property {number?} cost
 * @property {number?} estimated_cost
 * @property {Record<string, number>} days The estimate by day.
 */

/**
 * @typedef {object} RiskyCall
 * @property {string} session_id
 * @property {number} sequence
 * @property {string?} time
 * @property {string[]} risks
 * @property {string} tool
 * @property {string} subject
 * @property {string} outcome
 * @property {string} approval
 */
