// Where the session views get their data.

/**
 * @typedef {object} Source The dashboard's server, or the data of an offline page.
 * @property {() => Promise<Api.Overview>} overview
 * @property {(session: string) => Promise<Api.Outline>} outline
 * @property {(session: string, from: number, count: number) => Promise<Api.StepRow[]>} rows
 * @property {(session: string, from: number) => Promise<string[]>} texts What a filter finds each step by.
 * @property {(session: string, step: number, extent?: Extent) => Promise<Api.StepView | null>} step
 * @property {(id: number) => Promise<Api.SearchView>} search
 * @property {(session: string, step: number) => Promise<Covered | null>} coverage
 * @property {(session: string, step: number, path: string) => Promise<Api.LineOrigin[]>} [origins]
 * @property {(session: string) => number[]} [coveredSteps] The only steps that an offline page has coverage of.
 * @property {Actions} [actions] An offline page has none.
 *
 * @typedef {object} Actions
 * @property {(session: string) => void} search Each of the first two asks the user first.
 * @property {(rewind: Api.RewindRequest) => void} rewind
 * @property {(id: string) => void} stop
 * @property {(session: string) => Promise<[step: number, text: string][]>} longPrompts
 * @property {(base: string) => Promise<Api.ReviewView>} review
 * @property {() => Promise<void>} backfill
 *
 * @typedef {{path?: string, whole?: boolean}} Extent
 * @typedef {{view: Api.CoverageView, text: (file: number) => Promise<string | null>}} Covered
 */

/**
 * Has `work` run once more after each call, but never twice at once, so that answers cannot overtake
 * each other and a held key asks for nothing that it has already passed.
 * @param {() => Promise<void>} work
 */
export function oneAtATime(work) {
  let last = Promise.resolve();
  let isWaiting = false;
  const next = () => {
    isWaiting = false;
    return work();
  };
  return () => {
    if (!isWaiting) last = last.then(next, next);
    isWaiting = true;
    return last;
  };
}
