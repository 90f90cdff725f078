// agentcov's plugin for OpenCode. `agentcov hooks install opencode` writes this file and
// `agentcov hooks uninstall opencode` removes it.
//
// OpenCode has no command hooks, so this hands a few small events to agentcov's hook program in the
// form that other agents' hooks use. A handler that throws refuses the tool call, so none does, and
// none waits past a deadline.

import { spawn } from "node:child_process";
import { homedir } from "node:os";
import { join, resolve } from "node:path";

const AGENTCOV_HOOK = "agentcov-hook";

const DEADLINE_MS = 10_000;

/**
 * @typedef {Record<string, unknown>} Payload
 * @typedef {{ tool: string, sessionID: string, callID: string, args?: unknown }} ToolInput
 * @typedef {{ exit?: unknown, exists?: unknown }} Metadata
 * @typedef {{ type: string, text?: string, synthetic?: boolean }} TextPart
 * @typedef {ToolInput & { state?: { status: string, input: unknown, error?: string } }} ToolPart
 * @typedef {{ sessionID: string, info?: { id: string, parentID?: string }, part?: ToolPart }} Properties
 */

/** @type {(payload: Payload) => Promise<unknown>} */
function send(payload) {
  const PATH = `${process.env.PATH}:${homedir()}/.cargo/bin:${homedir()}/.local/bin`;
  return new Promise((finish) => {
    const child = spawn(AGENTCOV_HOOK, ["opencode"], {
      stdio: ["pipe", "ignore", "ignore"],
      env: { ...process.env, PATH },
    });
    const timer = setTimeout(() => finish(child.kill("SIGKILL")), DEADLINE_MS);
    const done = () => finish(clearTimeout(timer));
    child.on("error", done).on("exit", done);
    child.stdin.on("error", () => {}).end(JSON.stringify(payload));
  });
}

/** @type {(input: ToolInput, args: unknown) => Payload} */
const call = ({ tool, callID }, args) => ({ tool_name: tool, tool_use_id: callID, tool_input: args });

/** @param {{ directory: string }} context */
export const Agentcov = async ({ directory }) => {
  const data = join(process.env.XDG_DATA_HOME || join(homedir(), ".local/share"), "opencode");
  const database = resolve(data, process.env.OPENCODE_DB || "opencode.db");
  /** The top-level session of each subagent. @type {Map<string, string>} */
  const roots = new Map();
  /** Calls that have begun and not ended. A failure is announced more than once. @type {Set<string>} */
  const open = new Set();
  /** OpenCode does not wait for `event`, so this keeps events in order. @type {Promise<unknown>} */
  let queue = Promise.resolve();

  /** @type {(session: string, name: string, fields?: Payload) => Promise<unknown>} */
  const forward = (session, name, fields) => {
    const root = roots.get(session);
    const common = { cwd: directory, transcript_path: database, session_id: root ?? session };
    const payload = { hook_event_name: name, ...common, agent_id: root && session, ...fields };
    // The database still has whatever was not recorded here.
    queue = queue.then(() => send(payload)).catch(() => {});
    return queue;
  };

  return {
    /** @type {(input: { sessionID: string }, output: { parts?: TextPart[] }) => Promise<void>} */
    "chat.message": async ({ sessionID }, { parts }) => {
      const typed = (parts ?? []).filter((part) => part.type === "text" && !part.synthetic);
      await forward(sessionID, "UserPromptSubmit", { prompt: typed.map((part) => part.text).join("\n") });
    },
    /** @type {(input: ToolInput, output?: { args: unknown }) => Promise<void>} */
    "tool.execute.before": async (input, output) => {
      open.add(input.callID);
      await forward(input.sessionID, "PreToolUse", call(input, output?.args));
    },
    /** @type {(input: ToolInput, output?: { output?: string, metadata?: Metadata }) => Promise<void>} */
    "tool.execute.after": async (input, output) => {
      open.delete(input.callID);
      await forward(input.sessionID, "PostToolUse", {
        ...call(input, input.args),
        tool_response: output?.output,
        metadata: { exit: output?.metadata?.exit, exists: output?.metadata?.exists },
      });
    },
    /** @type {(input: { event: { type: string, properties?: Properties } }) => Promise<void>} */
    event: async ({ event: { type, properties } }) => {
      const { info, part } = properties ?? {};
      if (type.startsWith("session.") && info?.parentID) {
        roots.set(info.id, roots.get(info.parentID) ?? info.parentID);
      } else if (part?.state?.status === "error" && open.delete(part.callID)) {
        const failure = { ...call(part, part.state.input), error: part.state.error };
        await forward(part.sessionID, "PostToolUseFailure", failure);
      } else if (type === "session.idle" && properties) {
        await forward(properties.sessionID, "Stop");
      }
    },
    dispose: async () => {
      await queue;
    },
  };
};
