#!/usr/bin/env bash
# What a new user does with the installed programs. tests/package/run starts it in an empty home.
set -Eeuo pipefail
trap 'echo "failed: $BASH_COMMAND" >&2' ERR

# Runs one command between the hooks that Codex would fire. An agent that was started from a desktop has
# a bare PATH, so the hooks get one too.
call() {
  python3 - "$1" <<'PYTHON'
import json, os, subprocess, sys

hooks = json.load(open(os.path.expanduser("~/.codex/hooks.json")))["hooks"]
payload = {"session_id": "s1", "cwd": os.getcwd(), "tool_name": "Bash", "tool_use_id": sys.argv[1]}
payload["tool_input"] = {"command": sys.argv[1]}
for event in ("PreToolUse", "PostToolUse"):
    if event == "PostToolUse":
        payload["tool_response"] = subprocess.check_output(sys.argv[1], shell=True, text=True)
    subprocess.run(
        hooks[event][0]["hooks"][0]["command"], shell=True, text=True, check=True,
        input=json.dumps(payload | {"hook_event_name": event}), env=os.environ | {"PATH": "/usr/bin:/bin"})
PYTHON
}

first_day() {
  mkdir "$HOME/shop" && cd "$HOME/shop"
  grep -q '^Step 12 broke it' <<<"$(agentcov demo)"
  printf 'def sales_tax(n):\n    return n + 1\n' >calc.py
  git init -q && git add -A && git -c user.name=dev -c user.email=dev@example.com commit -qm start
  local test='python3 -Bc "import calc; assert calc.sales_tax(2) == 3"'

  agentcov hooks install codex --user >/dev/null
  call 'head -n 1 calc.py'
  call 'printf "def sales_tax(n):\n    return n - 1\n" >calc.py'
  call 'echo later >notes.txt'
  grep -qx 'DA:1,1' "$(agentcov report --format lcov)"
  grep -q '<script' "$(agentcov html)"
  grep -q 'calc.py' <<<"$(commit-delta -- sh -c "$test")"
  grep -q '^Step 2 broke it' <<<"$(agentbisect find "$test")"
  agentcov revert >/dev/null
  sh -c "$test"
  grep -qx later notes.txt

  agentcov setup --agent claude-code --write >/dev/null
  test -s "$HOME/.claude/skills/agentbisect/SKILL.md"
  agentcov hooks install pi --user >/dev/null
  agentcov hooks install gemini --user >/dev/null
  git bayesect start --old HEAD -h >/dev/null
  git_bayesect --help >/dev/null
}

after_upgrade() {
  cd "$HOME/shop"
  call 'echo upgraded >version.txt'
  grep -q 'echo upgraded' <<<"$(agentcov steps)"
  grep -q 'head -n 1' <<<"$(agentcov steps)"
  # Codex asks the user to trust a hook again if its command changes, so installing again must change nothing.
  cp "$HOME/.codex/hooks.json" "$HOME/hooks.before"
  agentcov hooks install codex --user >/dev/null
  cmp "$HOME/.codex/hooks.json" "$HOME/hooks.before"
}

"$1"
