// Generated from the Rust types by `UPDATE_SCHEMAS=1 cargo test schemas`.

declare namespace Api {
  type AccessKind = "read" | "search_hit" | "search_context" | "written";
  type Backfilled = {
    failures: Array<string>;
    not_understood: Array<string>;
    other_projects: number;
    schema_version: number;
    sessions: Array<Imported>;
  };
  type Block = {
    new: Array<string> | null;
    old: Array<string>;
    starts: [number, number];
  };
  type CallView = {
    at: number;
    command?: string | null;
    group?: number | null;
    is_copy?: boolean;
    session: number;
    step?: number | null;
    subagent?: string | null;
    tasks: Array<number>;
  };
  type Cause = {
    arrived_by: Step | null;
    before: string;
    failures: Array<string>;
    generated: Generated | null;
    had_read: LinesRead | null;
    hunks: Array<KeptHunk>;
    obstacles: Array<string>;
    origin: Origin | null;
    patch: string;
    step: Step;
    undo_extent: UndoExtent;
    undo_fixes: boolean;
    written_by: Array<Step>;
  };
  type ChangeKind = "modify" | "add" | "delete";
  type ChangeView = {
    lines: number;
    places: Array<string>;
    reason: string;
    who: string;
  };
  type Classification = "INCONCLUSIVE" | "NO_REGRESSION" | "BROKEN_BASELINE" | "CONFIRMED_FIRST_REGRESSION" | "PROBABLE_FIRST_REGRESSION" | "EARLIEST_OBSERVED_FAILURE";
  type CommitInfo = {
    at: Timestamp;
    author: string;
    id: string;
    subject: string;
  };
  type Confidence = "unknown" | "low" | "inferred" | "exact";
  type CoveragePage = {
    schema_version: number;
    sources: Array<[number, number, number] | null>;
    summary: Totals;
  };
  type CoverageView = {
    calls: Array<CallView>;
    facts: Array<string>;
    files: Array<FileView>;
    left_out: Array<LeftOut>;
    project: string;
    sessions: Array<SessionLabel>;
    tasks: Array<string>;
    unknown: Array<UnknownView>;
  };
  type CulpritState = "undone" | "present" | "rewritten" | "unknown";
  type FailureRates = {
    after: number;
    before: number;
  };
  type FileDiff = {
    added: number;
    blocks: Array<Block>;
    change: ChangeKind;
    is_cut: boolean;
    is_in_doubt: boolean;
    moved_from: RelPath | null;
    notes: Array<string>;
    old_lines: number;
    path: RelPath;
    removed: number;
    unread: LineSet | null;
  };
  type FileView = {
    counted: Array<number>;
    functions?: Array<[string, number, number]>;
    line_count: number;
    marks: Array<MarkView>;
    path: RelPath;
  };
  type Finding = {
    bad_step: number | null;
    classification: Classification;
    command: string;
    confidence: number;
    culprit: Cause | null;
    failures: Array<string>;
    first_bad_step: Step | null;
    flaky: FailureRates | null;
    from_bundle: boolean;
    good_step: number | null;
    interrupted: boolean;
    last_good_lacks_test: boolean;
    last_good_step: Step | null;
    notes: Array<string>;
    other_causes: Array<Cause>;
    output: string;
    pinned: Array<RelPath>;
    range: StepRange | null;
    rules_out_rate: number | null;
    runs: Array<RunRecord>;
    sandbox: string | null;
    seconds: number;
    states: number;
    stopped: boolean;
    suspects: Array<Suspect>;
    tokens_since: Tokens | null;
    trace: Array<TracedFile>;
    undo: Undo | null;
    undo_patch: string;
    undo_removes: Array<LaterWork>;
    unexplained: Array<string>;
  };
  type FindingKind = "tests-red" | "test-weakened" | "untested" | "blind-edit";
  type FindingView = {
    kind: FindingKind;
    message: string;
    place: string;
    step: [SessionId, number] | null;
  };
  type FrameworkId = "pytest" | "unittest" | "go" | "jest" | "vitest" | "mocha" | "libtest" | "node";
  type Generated = {
    path: RelPath;
    sources: Array<SourceChange>;
  };
  type Imported = {
    agent: string;
    caveat: string | null;
    mended: number;
    new_calls: number;
    reads: ReadsChecked;
    renumbered_by: number;
    session: SessionId;
    skipped: Record<string, number>;
  };
  type KeptHunk = {
    added: Array<[number, string]>;
    index: number;
    kind: ChangeKind;
    path: RelPath;
    removed: Array<[number, string]>;
    section: string;
    today: Location | null;
  };
  type LaterWork = {
    lines: number;
    path: RelPath;
  };
  type LeftOut = {
    path: string;
    reason: LeftOutReason;
  };
  type LeftOutReason = "too_large" | "excluded" | "unreadable" | "generated" | "test";
  type LineOrigin = {
    arrived_by: Step | null;
    lines: LineSet;
    origin: Origin;
  };
  type LineRange = {
    end: number;
    start: number;
  };
  type LineSet = Array<LineRange>;
  type LinesRead = {
    of: number;
    seen: number;
  };
  type Location = {
    line: number;
    path: RelPath;
  };
  type MarkView = {
    call: number;
    confidence: Confidence;
    kind: AccessKind;
    lines: Array<number>;
    weight: number;
  };
  type Origin = {
    candidates?: Array<Step>;
    commit?: CommitInfo | null;
    exact: boolean;
    kind: OriginKind;
    step?: Step | null;
  };
  type OriginKind = "step" | "commit" | "outside" | "unknown";
  type Outline = {
    changed_files: Array<number>;
    first_id: StepId | null;
    last_rewind: StepRow | null;
    prompts: Array<[number, string]>;
    subagents: Array<[string, string]>;
    tests: Array<[number, TestRun]>;
    tokens: Array<[number, number, number]>;
  };
  type Overview = {
    default_session: SessionId | null;
    project: string;
    searches: Array<SearchRow>;
    sessions: Array<Session>;
  };
  type PulseReply = {
    failure: SearchFailure | null;
    problems: Array<string>;
    running: Array<RunningSearch>;
    version: string;
  };
  type Purpose = "search" | "reduce" | "verify";
  type ReadsChecked = {
    checked: number;
    matched: number;
  };
  type RelPath = string;
  type ReviewView = {
    changes: Array<ChangeView>;
    findings: Array<FindingView>;
    headline: string;
  };
  type RewindKind = "fork" | "revert";
  type RewindRequest = {
    action: "revert";
    search: number | null;
    session: SessionId;
    step: number | null;
  } | {
    action: "fork";
    hint: string | null;
    session: SessionId;
    step: number;
  } | {
    action: "undo";
    session: SessionId;
    verb: RewindKind;
  };
  type RewindView = {
    applied: boolean;
    conflicts: Array<string>;
    files: Array<FileDiff>;
    label: string;
    left_alone: Array<string>;
    not_by_session: Array<RelPath>;
    plan: string;
    prompt_file: string | null;
    refusals: Array<string>;
    warnings: Array<string>;
  };
  type RunRecord = {
    exit_code: number | null;
    failures: Array<string>;
    is_altered: boolean;
    narrowed: boolean;
    output: string;
    purpose: Purpose;
    seconds: number;
    session: SessionId | null;
    started_at: Timestamp;
    step: number | null;
    target: string | null;
    verdict: Verdict;
  };
  type RunningSearch = {
    command: string;
    earlier_runs: number;
    id: string;
    purpose: Purpose;
    runs: Array<RunRecord>;
    session: SessionId;
    started_at: Timestamp;
    suspects: Array<Suspect>;
    testing: Array<number>;
  };
  type SearchFailure = {
    at: Timestamp;
    error: string;
    hint: string | null;
  };
  type SearchPage = {
    coverage: Record<string, [CoverageView, Array<string>]>;
    made_at: Timestamp;
    overview: Overview;
    search: SearchView;
    sessions: Record<string, SessionData>;
    sources: Record<string, string>;
  };
  type SearchRow = {
    at: Timestamp;
    classification: string;
    command: string;
    culprit: number | null;
    from_bundle: boolean;
    id: number;
    is_own_step: boolean;
    session: SessionId;
  };
  type SearchView = {
    finding: Finding;
    is_renumbered: boolean;
  };
  type Session = {
    agent: string;
    changing_steps: number;
    forked_from: SessionId | null;
    id: SessionId;
    models: Array<string>;
    prompt: string | null;
    skipped_records: number;
    source: Source;
    started_at: Timestamp;
    steps: number;
    tokens: Tokens;
    updated_at: Timestamp;
  };
  type SessionData = {
    outline: Outline;
    rows: Array<StepRow>;
    steps: Record<string, StepView>;
    texts: Array<string>;
  };
  type SessionId = string;
  type SessionLabel = {
    agent: string;
    id: SessionId | null;
  };
  type Shown = {
    confidence: Confidence;
    kind: AccessKind;
    lines: LineSet;
    path: RelPath;
  };
  type Source = "recorded" | "unpacked" | "guest";
  type SourceChange = {
    path: RelPath;
    step: Step;
  };
  type StateQuality = "unknown" | "inferred" | "replayed" | "captured";
  type Step = {
    at: Timestamp;
    before: string | null;
    files: Array<RelPath>;
    id: StepId;
    kind: StepKind;
    number: number;
    prompt: string | null;
    session: SessionId;
    state: StateQuality;
    subagent: string | null;
    summary: string;
    tool: string | null;
    tool_use_id: string | null;
    tree: string | null;
    worktree: WorktreeId;
  };
  type StepCall = {
    command: string;
    prompt: string | null;
    task: string | null;
    tool: string;
  };
  type StepId = number;
  type StepKind = "start" | "call" | "snapshot" | "wrap" | "rewind" | "outside" | "other_session";
  type StepRange = {
    first: Step;
    last: Step;
  };
  type StepRow = {
    at: Timestamp;
    files?: Array<RelPath>;
    id: StepId;
    kind: StepKind;
    label?: string | null;
    number: number;
    state: StateQuality;
    subagent?: string | null;
    summary: string;
  };
  type StepView = {
    call: StepCall | null;
    files: Array<FileDiff> | null;
    shown: Array<Shown>;
    step: StepRow;
  };
  type Suspect = {
    probability: number;
    session: SessionId;
    step: number;
  };
  type TestId = {
    framework: FrameworkId;
    name: string;
    unit: string;
  };
  type TestRun = {
    can_rerun: boolean;
    command: string;
    exit_code: number | null;
    failed: number;
    failing: Array<TestId>;
    folder: RelPath;
    passed: number;
    status: TestStatus;
  };
  type TestStatus = "passed" | "failed" | "unknown";
  type Timestamp = string;
  type Tokens = {
    cached: number;
    input: number;
    output: number;
  };
  type Totals = {
    events: number;
    files: number;
    read_lines: number;
    read_percent: number;
    search_context_lines: number;
    search_hit_lines: number;
    search_seen_lines: number;
    sessions: number;
    total_lines: number;
    unknown_events: number;
    unknown_reasons: Record<string, number>;
    written_lines: number;
  };
  type TracedFile = {
    had_read: LinesRead | null;
    lines: Array<number>;
    path: RelPath;
  };
  type Undo = {
    with: string;
    without: string;
  };
  type UndoExtent = "lines" | "hunks" | "step";
  type UnknownView = {
    call: number;
    path: RelPath | null;
    reason: string;
  };
  type Verdict = "PASS" | "FAIL" | "INCONCLUSIVE" | "ERROR";
  type WorktreeId = string;
}
