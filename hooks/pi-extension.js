// agentcov's extension for Pi. `agentcov install-pi-hooks` writes this file and
// `agentcov uninstall-pi-hooks` removes it.
//
// Pi has no command hooks, so this hands a few small events to agentcov's hook program in the form
// that other agents' hooks use. A handler that throws or returns a value changes what Pi does, so
// none does either, and none waits past a deadline.

import { spawn } from "node:child_process";
import { homedir } from "node:os";

const AGENTCOV_HOOK = "agentcov-pi-hook";

const DEADLINE_MS = 10_000;
const LONGEST_OUTPUT = 256 * 1024;

// Subagents are further Pi processes with no session file. They learn their parent from this.
const PARENT = "AGENTCOV_PI_PARENT";
const inheritedParent = process.env[PARENT];

/**
 * @typedef {object} Context
 * @property {string} cwd
 * @property {{ getSessionId(): string, getSessionFile(): string | undefined }} sessionManager
 *
 * @typedef {object} PiEvent
 * @property {string} [prompt]
 * @property {string} [toolName]
 * @property {string} [toolCallId]
 * @property {string} [parentToolCallId]
 * @property {unknown} [input]
 * @property {{ type: string, text?: string }[]} [content]
 * @property {{ patch?: unknown }} [details]
 * @property {boolean} [isError]
 *
 * @typedef {Record<string, unknown>} Payload
 */

/** @type {(event: PiEvent) => Payload} */
const call = (event) => ({
  tool_name: event.toolName,
  tool_use_id: event.toolCallId,
  parent_tool_use_id: event.parentToolCallId,
  tool_input: event.input,
});

/** @type {Record<string, (event: PiEvent) => Payload>} */
const FORWARDED = {
  session_start: () => ({ hook_event_name: "SessionStart" }),
  before_agent_start: (event) => ({ hook_event_name: "UserPromptSubmit", prompt: event.prompt }),
  tool_call: (event) => ({ hook_event_name: "PreToolUse", ...call(event) }),
  tool_result: (event) => ({
    hook_event_name: event.isError ? "PostToolUseFailure" : "PostToolUse",
    ...call(event),
    tool_response: (event.content ?? [])
      .flatMap((part) => (part.type === "text" ? [part.text] : []))
      .join("\n")
      .slice(0, LONGEST_OUTPUT),
    patch: event.details?.patch,
  }),
  agent_end: () => ({ hook_event_name: "Stop" }),
  session_shutdown: () => ({ hook_event_name: "SessionEnd" }),
};

/** @type {(context: Context) => Payload} */
function session({ cwd, sessionManager }) {
  const id = sessionManager.getSessionId();
  const file = sessionManager.getSessionFile();
  if (!file && inheritedParent && !inheritedParent.startsWith(`${process.pid} `)) {
    return { cwd, session_id: inheritedParent.slice(inheritedParent.indexOf(" ") + 1), agent_id: id };
  }
  process.env[PARENT] = `${process.pid} ${id}`;
  return { cwd, session_id: id, transcript_path: file };
}

/** @type {(json: string) => Promise<unknown>} */
function send(json) {
  const PATH = `${process.env.PATH}:${homedir()}/.cargo/bin:${homedir()}/.local/bin`;
  return new Promise((resolve) => {
    const child = spawn(AGENTCOV_HOOK, {
      stdio: ["pipe", "ignore", "ignore"],
      env: { ...process.env, PATH },
    });
    const timer = setTimeout(() => resolve(child.kill("SIGKILL")), DEADLINE_MS);
    const done = () => resolve(clearTimeout(timer));
    child.on("error", done).on("exit", done);
    child.stdin.on("error", () => {}).end(json);
  });
}

/** @param {{ on(name: string, handler: (event: PiEvent, context: Context) => Promise<void>): void }} pi */
export default function agentcov(pi) {
  for (const [name, describe] of Object.entries(FORWARDED)) {
    pi.on(name, async (event, context) => {
      try {
        await send(JSON.stringify({ ...session(context), ...describe(event) }));
      } catch {
        // The transcript still has whatever was not recorded here.
      }
    });
  }
}
