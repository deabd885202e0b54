// What goes over the wire, by the types of the vendors' own SDKs. `tests/src/sdk_types.rs` checks JSON against these.

import type { HookInput, Settings, SyncHookJSONOutput } from "@anthropic-ai/claude-agent-sdk";
import type Anthropic from "@anthropic-ai/sdk";
import type { Content, Tool } from "@google/genai";
import type { ChatCompletionCreateParamsNonStreaming as GroqParams } from "groq-sdk/resources/chat/completions";
import type OpenAI from "openai";

/** The host chooses these. */
type Body<Params> = Omit<Params, "model" | "max_tokens">;

/** A type as JSON has it: Google's SDK declares as enums what are strings on the wire. */
type AsJson<T> = T extends string ? `${T}` : T extends object ? { [Key in keyof T]: AsJson<T[Key]> } : T;

export type AnthropicRequest = Body<Anthropic.Beta.MessageCreateParamsNonStreaming>;
export type OpenaiChatRequest = Body<OpenAI.ChatCompletionCreateParamsNonStreaming>;
export type OpenaiResponsesRequest = Body<OpenAI.Responses.ResponseCreateParamsNonStreaming>;
export type GroqRequest = Body<GroqParams>;
export type GeminiRequest = AsJson<{ contents: Content[]; systemInstruction?: Content; tools?: Tool[] }>;

export type ClaudeCodeHookInput = HookInput;
export type ClaudeCodeHookOutput = SyncHookJSONOutput;
export type ClaudeCodeSettings = Settings;
