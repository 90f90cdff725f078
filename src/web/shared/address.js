// The state of the view. It lives in the page's address, so a reload, Back and a copied link all give
// the same view. No other module touches `location` or `history`.

/**
 * @typedef {object} ViewState An empty value stands for the default.
 * @property {string} session
 * @property {string} view `steps`, `search`, `coverage`, `sessions` or `review`.
 * @property {string} base The revision whose changes are reviewed.
 * @property {string | number} step A number, or `last` to follow the agent.
 * @property {string | number} search The id of a stored search.
 * @property {string} filter Words that a listed step must have.
 * @property {string} edits Set when only steps that changed files are listed.
 * @property {string} diffs How the step's diffs were folded and unfolded: lines such as `whole:a.py`.
 * @property {string | number} files How many of those diffs are listed.
 * @property {string} path The file or folder of the coverage view.
 * @property {string | number} line
 * @property {string} mode How lines are coloured.
 * @property {string} by The session whose reads count.
 * @property {string} task
 * @property {string} subagent
 * @property {string} find Words that a listed file must have.
 * @property {string | number} unread How many items of that list are shown.
 * @property {string | number} unknown Likewise.
 * @property {string | number} uncounted Likewise.
 * @property {string} token Only until the dashboard has read it.
 *
 * @typedef {Partial<ViewState>} ViewChange
 */

/** @param {keyof ViewState} key */
export function asked(key) {
  return new URLSearchParams(location.hash.slice(1)).get(key) ?? "";
}

/**
 * The address with `changes` made to it. What was unfolded in one step does not carry to another.
 * @param {ViewChange} changes
 * @param {string} base The part after the `#`. By default, that of the present address.
 */
export function link(changes, base = location.hash.slice(1)) {
  const parts = new URLSearchParams(base);
  const leavesStep = "step" in changes && String(changes.step) !== parts.get("step");
  for (const [key, value] of Object.entries({ ...(leavesStep && { diffs: "", files: "" }), ...changes })) {
    if (value === "") parts.delete(key);
    else parts.set(key, String(value));
  }
  return `#${String(parts).replaceAll("%2F", "/")}`;
}

/**
 * Goes to another view. Back returns to this one.
 * @param {string} address
 */
export function visit(address) {
  if (address === location.hash) history.replaceState(null, "", address);
  else history.pushState(null, "", address);
  dispatchEvent(new Event("hashchange"));
}

/**
 * Changes the view without adding to the history.
 * @param {ViewChange} changes
 */
export function amend(changes) {
  note(changes, "step" in changes ? "" : stepRule());
  dispatchEvent(new Event("hashchange"));
}

/**
 * Writes into the address what the page already shows.
 * @param {ViewChange} changes
 * @param {string} rule As `stepRule` is to return it.
 * @param {string} [base] As for `link`.
 */
export function note(changes, rule = stepRule(), base = undefined) {
  const address = link(changes, base);
  if (address !== location.hash || rule !== stepRule()) history.replaceState(rule || null, "", address);
}

/**
 * How the step in the address was chosen, if not by the user: `default` or `last`. It is kept in this
 * tab's history, so a reload goes on following the agent, while a copied link stays at its step.
 * @returns {string}
 */
export function stepRule() {
  return history.state ?? "";
}

/**
 * @param {(event: Event) => void} listener
 * @param {AbortSignal} [signal]
 */
export function onViewChange(listener, signal) {
  addEventListener("hashchange", listener, { signal });
}

export function reload() {
  location.reload();
}

/** @type {WeakMap<Element, ViewChange>} */
const linkChanges = new WeakMap();

/**
 * Makes `anchor` a link that changes only these parts of the view, whatever the rest is by then.
 * @param {Element} anchor
 * @param {ViewChange} changes
 */
export function pointAt(anchor, changes) {
  linkChanges.set(anchor, changes);
  anchor.setAttribute("href", link(changes));
}

for (const type of ["pointerover", "focusin", "click"]) {
  const refresh = (/** @type {Event} */ { target }) => {
    const anchor = target instanceof Element && target.closest("a");
    const changes = anchor && linkChanges.get(anchor);
    if (changes) pointAt(anchor, changes);
  };
  addEventListener(type, refresh, { capture: true });
}

/**
 * Reads or writes a setting of this browser. It may be set to store nothing.
 * @param {"theme" | "token"} name
 * @param {string} [value]
 */
export function stored(name, value) {
  try {
    if (value) localStorage.setItem(name, value);
    return localStorage.getItem(name) ?? "";
  } catch {
    return value ?? "";
  }
}
