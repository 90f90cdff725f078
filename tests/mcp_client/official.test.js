// The protocol's official client against `agentbisect mcp`, started as `setup` says to.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/client/validators/ajv";
import { numbered, Place } from "../browser/support.js";

const TEST = "seq 9000; grep -q 'rate = 1' tax.py";

function checkSchema(name, result) {
  const schema = JSON.parse(readFileSync(new URL(`../../schemas/${name}.schema.json`, import.meta.url)));
  // Rust's names for sizes of number mean nothing to the validator.
  const plain = JSON.stringify(schema, (key, value) => (key === "format" && !value.type ? undefined : value));
  const verdict = new AjvJsonSchemaValidator().getValidator(JSON.parse(plain))(result);
  assert.ok(verdict.valid, `${name}: ${verdict.errorMessage}`);
}

for (const [mode, version] of [
  ["legacy", "2025-11-25"],
  ["auto", "2026-07-28"],
]) {
  test(`a client of ${version} lists and calls every tool`, async (t) => {
    const place = new Place({ "tax.py": "rate = 1\n", "zones.py": numbered("zone", 20) });
    const read = (name) => readFileSync(join(place.root, name), "utf8");
    place.fire("SessionStart");
    for (const command of ["head -n 5 zones.py", "echo 'rate = 2' > tax.py", "echo later > notes"]) {
      place.call(command);
    }
    place.run(["agentbisect", "setup", "--agent", "cursor", "--write"]);
    const entry = JSON.parse(read("../.cursor/mcp.json")).mcpServers.agentbisect;
    const client = new Client({ name: "official", version: "1" }, { versionNegotiation: { mode } });
    t.after(() => client.close().then(() => place.remove()));
    await client.connect(new StdioClientTransport({ ...entry, cwd: place.home, env: { HOME: place.home } }));
    assert.equal(client.getNegotiatedProtocolVersion(), version);

    const uncalled = new Set((await client.listTools()).tools.map((tool) => tool.name));
    async function call(tool, schema, given = {}, options = {}) {
      const name = `agentbisect_${tool}`;
      const result = await client.callTool({ name, arguments: { workspace: place.root, ...given } }, options);
      assert.ok(!result.isError, result.content[0].text);
      uncalled.delete(name);
      if (schema) checkSchema(schema, result.structuredContent);
      return result.structuredContent;
    }

    assert.equal((await call("status", "status")).session.id, "s1");
    assert.equal((await call("steps", "steps")).steps.length, 4);
    assert.match((await call("get_diff", null, { step_number: 2 })).patch, /\+rate = 2/);
    assert.equal((await call("coverage", "summary")).read_lines, 5);
    assert.equal((await call("blame", "blame", { path: "zones.py" })).ranges[0].start, 1);
    assert.ok(Array.isArray((await call("blind_edits", "blind-edits")).edits));
    const unread = await call("unread", "unread", { paths: ["zones.py"] });
    assert.deepEqual(unread.files[0].unread_ranges, [{ start: 6, end: 20 }]);

    const stop = new AbortController();
    const stopping = { signal: stop.signal, onprogress: () => stop.abort() };
    await assert.rejects(call("bisect", "find", { test_command: "sleep 600" }, stopping), /abort/i);

    const progress = [];
    const watching = { onprogress: (notice) => progress.push(notice.message) };
    const found = await call("bisect", "find", { test_command: `sleep 0.1; ${TEST}` }, watching);
    assert.equal(found.culprit.step.number, 2);
    assert.match(progress.join("\n"), /testing step/);
    await call("revert", "fork-and-revert");
    assert.deepEqual([read("tax.py"), read("notes")], ["rate = 1\n", "later\n"]);
    assert.equal((await call("snapshot", "steps", { summary: "mended" })).steps[0].summary, "mended");
    await call("rewind", "fork-and-revert", { target_step: 2 });
    assert.equal(read("tax.py"), "rate = 2\n");
    assert.deepEqual([...uncalled], []);
  });
}
