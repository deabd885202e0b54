// @ts-check
// The JSON document that the page shows. Everything in it is computed by the exporter: the page
// holds no rule about goals, tasks, permissions or usage. An optional field may be absent or null.
// Text is given as it was stored; making it safe to show is the page's job.

/**
 * @typedef {object} SessionReport
 * @property {Summary} session
 * @property {EventRow[]} events One for each event, in order. Never empty.
 * @property {StateChange[]} changes In order of sequence.
 * @property {Decision[]} decisions In order of sequence.
 * @property {TokenPoint[]} tokens In order of sequence.
 * @property {FillPoint[]} fill In order of sequence.
 */

/**
 * @typedef {object} Summary
 * @property {string} id
 * @property {string?} [title]
 * @property {string?} [workspace]
 * @property {string[]} models
 * @property {string} digest Of the stored session, through the last event.
 * @property {boolean?} [redacted] Whether secrets were masked in this copy.
 * @property {number} tool_calls The session's own, like `tokens`: inherited history is not counted.
 * @property {Tokens} tokens
 * @property {number?} [cost] In dollars, only if one was recorded.
 * @property {SessionLink?} [parent]
 * @property {SessionLink[]} children Sub-agents.
 */

/**
 * Another session, whose report is expected beside this one as `<id>.html`.
 * @typedef {object} SessionLink
 * @property {string} id
 * @property {string?} [title]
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
 * @property {string} time RFC 3339.
 * @property {string} type The event's type, such as `tool_exec_end`.
 * @property {"user" | "assistant" | "tool" | "permission" | "plan" | "other"} group `plan` is the goal
 *   and the tasks. `other` is bookkeeping, and is shown as one quiet line until it is unfolded.
 * @property {string} title A word or two: "User", "Assistant", "Bash result", "Task completed".
 * @property {string?} [note] The rest of the heading: a model, an exit code, a task's title, an actor.
 * @property {RowPart[]?} [parts]
 * @property {boolean?} [failed] An error, a failed call or a denial.
 * @property {boolean?} [inherited] Whether it repeats another session's history.
 */

/**
 * @typedef {object} RowPart
 * @property {"text" | "reasoning" | "call" | "code"} kind `call` is a tool's input; `code` is its
 *   output, or anything else that needs a fixed-width font.
 * @property {string?} [label] For a call, the tool's name.
 * @property {string} text A call's input reads best as its command, or as `name: value` lines.
 * @property {number?} [omitted_bytes] How much of the stored text the exporter left out.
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
 * A permission decision, or a call that has none.
 * @typedef {object} Decision
 * @property {number} sequence Of the decision, or of the call that has none.
 * @property {"allow" | "ask" | "deny" | "not_recorded"} verdict
 * @property {string} tool
 * @property {string} subject The command, path, host or input.
 * @property {string?} [reason] The rule, mode or answer behind the verdict.
 * @property {string?} [actor] Who decided. Absent is shown as "not recorded".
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
