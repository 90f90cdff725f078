// agentcov's extension for Pi. `agentcov install-pi-hooks` writes this file and
// `agentcov uninstall-pi-hooks` removes it.
//
// Pi has no command hooks, so this hands a few small events to agentcov's hook program in the form
// that other agents' hooks use. A handler that throws or returns a value changes what Pi does, so
// none throws, only the read gate returns a value, and none waits past a deadline.

import { spawn } from "node:child_process";
import { homedir } from "node:os";

const AGENTCOV_HOOK = "agentcov-pi-hook";

const DEADLINE_MS = 10_000;
const GATE_DEADLINE_MS = 30_000;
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
 * @property {unknown[]} [entries]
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

/**
 * Gives what the hook printed. It runs the read gate only when `gate` names a revision.
 * @type {(json: string, gate?: string) => Promise<string>}
 */
function send(json, gate = "") {
  const PATH = `${process.env.PATH}:${homedir()}/.cargo/bin:${homedir()}/.local/bin`;
  return new Promise((resolve) => {
    const child = spawn(AGENTCOV_HOOK, {
      stdio: ["pipe", "pipe", "ignore"],
      env: { ...process.env, PATH, AGENTCOV_REQUIRE_READ: gate },
    });
    let reply = "";
    const done = () => {
      clearTimeout(timer);
      resolve(reply);
    };
    const timer = setTimeout(
      () => {
        child.kill("SIGKILL");
        done();
      },
      gate ? GATE_DEADLINE_MS : DEADLINE_MS,
    );
    child.stdout.setEncoding("utf8").on("data", (text) => {
      reply += text;
    });
    child.on("error", done).on("close", done);
    child.stdin.on("error", () => {}).end(json);
  });
}

/** @type {(revision: string) => (event: PiEvent, context: Context) => Promise<unknown>} */
function readGate(revision) {
  let wasSentBack = false;
  return async (event, context) => {
    const stop = { hook_event_name: "Stop", stop_hook_active: wasSentBack };
    wasSentBack = false;
    try {
      const reply = JSON.parse(await send(JSON.stringify({ ...session(context), ...stop }), revision));
      wasSentBack = reply.decision === "block";
      const content = reply.reason ?? reply.systemMessage;
      const message = { type: "custom_message", customType: "agentcov", content, display: true };
      return { entries: [...(event.entries ?? []), message], continue: wasSentBack };
    } catch {
      // No reply means that every changed line was read.
    }
  };
}

/** @param {{ on(name: string, handler: (event: PiEvent, context: Context) => Promise<unknown>): void }} pi */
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
  const revision = process.env.AGENTCOV_REQUIRE_READ;
  // A subagent has its own task, and its parent is checked when it stops.
  if (revision && !inheritedParent) pi.on("agent_before_settle", readGate(revision));
}
