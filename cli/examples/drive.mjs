// An agent in JavaScript, on `sessionlog drive`. The model is a script. Run it again, and it repeats nothing.
//
//     node cli/examples/drive.mjs [PATH_OF_SESSIONLOG]

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

const engine = spawn(process.argv[2] ?? "sessionlog", ["drive", "node-demo", "--workspace", "."], {
  stdio: ["pipe", "pipe", "inherit"],
});
const lines = createInterface({ input: engine.stdout })[Symbol.asyncIterator]();

/**
 * Sends one command, and gives its answer.
 * @param {string} name
 * @param {object} fields
 * @returns {Promise<any>}
 */
async function command(name, fields = {}) {
  engine.stdin.write(`${JSON.stringify({ [name]: fields })}\n`);
  const line = await lines.next();
  if (line.done) throw new Error("sessionlog has ended");
  const { ok, error } = JSON.parse(line.value);
  if (error) throw new Error(`${error.kind}: ${error.message}`);
  return ok;
}

/**
 * Stands in for a POST to a server that speaks Chat Completions.
 * @param {{messages: {role: string, content: string}[]}} body
 * @returns {object}
 */
function model({ messages }) {
  const result = messages.find(({ role }) => role === "tool");
  const call = { id: "c1", type: "function", function: { name: "version", arguments: "{}" } };
  const message = result ? { content: `This is Node ${result.content}.` } : { tool_calls: [call] };
  return { choices: [{ message, finish_reason: result ? "stop" : "tool_calls" }] };
}

const api = { format: "openai-chat" };
if ((await command("state")).turns.length === 0) {
  await command("send", { message: { content: "Which Node is this?" } });
}
for (;;) {
  const step = await command("next_step", { api });
  if (step.model) {
    await command("reply", { ticket: step.model.ticket, api, response: model(step.model.body) });
  } else if (step.call) {
    const verdict = await command("authorize", { call: step.call });
    if (!verdict.allow) continue;
    const running = await command("start", { permit: verdict.allow });
    console.log(`ran ${step.call.tool_name}`);
    await command("finish", { running, output: process.version });
  } else if (step.ask) {
    console.log(`approved ${step.ask.id}`);
    await command("answer", { id: step.ask.id, response: "allow", actor: { kind: "user" } });
  } else if (step.wait) {
    await command("wait", { timeout_ms: 60_000 });
  } else {
    console.log(`idle: ${step.idle}`);
    break;
  }
}
engine.stdin.end();
