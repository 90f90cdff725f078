// The filters by session, task and subagent, and the names that they go by.

import { cut, distinctNames, subagentNames } from "../shared/text.js";

/**
 * @typedef {object} CallFilter
 * @property {"by" | "task" | "subagent"} key Its name in the address.
 * @property {string} noun
 * @property {string} label What choosing nothing is called.
 * @property {[value: string, label: string][]} choices
 * @property {(call: Api.CallView, value: string) => boolean} admits
 *
 * @typedef {ReturnType<typeof callerNames>} CallerNames
 */

/**
 * Short names for the sessions, by index, and for the subagents, by id.
 * @param {Api.CoverageView} view
 */
export function callerNames({ sessions, calls }) {
  const ids = distinctNames(
    sessions.map(({ id }) => id ?? ""),
    12,
  );
  const subagents = [...new Set(calls.flatMap((call) => call.subagent ?? []))];
  return {
    sessions: sessions.map(({ id, agent }, index) => (id ? `${agent} · ${ids[index]}` : agent)),
    subagents: new Map(subagentNames(subagents).map((name, index) => [subagents[index], name])),
  };
}

/**
 * Names a task by its text, so that a link to it means the same in the next report.
 * @param {string} text
 */
function taskId(text) {
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++)
    hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return (hash >>> 0).toString(36);
}

/**
 * @param {Api.CoverageView} view
 * @param {CallerNames} names
 * @returns {CallFilter[]}
 */
export function callFilters({ sessions, tasks, calls }, names) {
  const sessionIds = sessions.map(({ id, agent }) => id ?? agent);
  const taskIds = tasks.map(taskId);
  /** The first prompt of each session, by its index, and the task of each subagent, by its id. */
  const about = new Map();
  for (const { session, subagent, tasks: own, is_copy } of calls) {
    if (!about.has(session) && own.length && !is_copy) about.set(session, cut(tasks[own[0]], 50));
    if (!about.has(subagent) && own.length > 1) about.set(subagent, cut(tasks[own[1]], 50));
  }
  /** @type {(parts: (string | undefined)[]) => string} */
  const label = (parts) => parts.filter(Boolean).join(" · ");
  /** @type {CallFilter["choices"]} */
  const subagents = [...names.subagents].map(([id, name]) => [
    id,
    label([`Subagent ${name}`, about.get(id)]),
  ]);
  return [
    {
      key: "by",
      noun: "session",
      label: "All sessions",
      choices: sessionIds.map((id, index) => [id, label([about.get(index), names.sessions[index]])]),
      admits: (call, value) => sessionIds[call.session] === value,
    },
    {
      key: "task",
      noun: "task",
      label: "All tasks",
      choices: distinctNames(tasks, 80).map((name, index) => [taskIds[index], name]),
      admits: (call, value) => call.tasks.some((task) => taskIds[task] === value),
    },
    {
      key: "subagent",
      noun: "subagent",
      label: "With subagents",
      choices: subagents.length ? [["-", "Main agent only"], ...subagents] : [],
      admits: (call, value) => (call.subagent ?? "-") === value,
    },
  ];
}
