import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { type TestContext, test } from "node:test";
import { connect, Damaged, Denied, NotFound, StorageError } from "../src/index.js";
import { kill, Recorder, until } from "./recorder.js";

const recorder = await Recorder.start();
process.env.ACTUM_HOME = join(recorder.folder, "client");

async function failingOpen(t: TestContext, ...mode: string[]) {
  const served = await recorder.serve("--port", "0", ...mode);
  const { token } = await recorder.grant();
  const log = await connect(served.url, { token, failOpen: true, timeoutMs: 2000 });
  t.after(() => log.close());
  const agent = await log.agent();
  const gaps = async () => (await recorder.records("gap")).filter((it) => it.link === agent.id);
  const restart = async (...words: string[]) => {
    const back = await recorder.serve("--port", new URL(served.url).port, ...words);
    await fetch(`${back.url}/health`, { method: "HEAD" });
    return back;
  };
  return { ...served, token, log, agent, gaps, restart };
}

test("tools run while an observing recorder is away, and stop once it enforces", async (t) => {
  const { process: served, agent, gaps, restart } = await failingOpen(t, "--observe");
  const before = await agent.act("search");
  // The timer would take a recorder that is slow to start for one that hangs.
  t.mock.timers.enable({ apis: ["setInterval"] });
  await kill(served);
  const receipts = await Promise.all(["search", "wipe", "wipe"].map((it) => agent.act(it)));
  for (const receipt of receipts) {
    assert.deepEqual([receipt.verdict, receipt.code], ["unattributed", "unrecorded"]);
    assert.throws(() => receipt.proof, NotFound);
    await agent.finish(receipt);
  }
  await agent.finish(before);
  const enforcing = await restart();
  await assert.rejects(agent.act("wipe"), Denied);
  const gap = await until(async () => (await gaps())[0]);
  assert.deepEqual([gap.calls, gap.tools], [3, { search: 1, wipe: 2 }]);
  await agent.act("search");
  await kill(enforcing.process);
  await assert.rejects(agent.act("search"), StorageError);
});

test("the next client reports a gap that its predecessor could not", async (t) => {
  const { process: served, token, log, agent, gaps } = await failingOpen(t, "--observe");
  await kill(served);
  await agent.act("search");
  await log.close();
  assert.deepEqual(await gaps(), []);
  await (await connect(recorder.url, { token, failOpen: true })).close();
  assert.deepEqual(
    (await gaps()).map((it) => it.calls),
    [1],
  );
});

test("an outage ends for a client whose gap another has reported", async (t) => {
  const { process: served, token, agent, restart } = await failingOpen(t, "--observe");
  t.mock.timers.enable({ apis: ["setInterval"] });
  served.kill("SIGSTOP");
  assert.equal((await agent.act("search")).code, "unrecorded");
  await kill(served);
  const back = await restart("--observe");
  await (await connect(back.url, { token, failOpen: true })).close();
  assert.equal((await agent.act("search")).verdict, "authorized");
  await kill(back.process);
});

test("a client follows a rotation, and not one from a compromised key", async (t) => {
  const agent = await recorder.grant();
  const [before, oldToken] = [await agent.act("search"), agent.token];
  recorder.run("keys", "rotate", "audit");
  const after = await agent.act("search");
  assert.notEqual(after.proof.key_id, before.proof.key_id);
  await Promise.all([agent.finish(before), agent.finish(after)]);
  assert.notEqual(agent.token, oldToken);
  const late = await connect(recorder.url, { token: oldToken });
  t.after(() => late.close());
  assert.equal((await (await late.agent()).act("search")).verdict, "authorized");

  writeFileSync(join(recorder.folder, "sound.note"), `${recorder.run("checkpoint", "audit")}\n`);
  recorder.run("keys", "compromise", "audit", "--checkpoint", "sound.note");
  await assert.rejects(agent.act("search"), (error) => {
    return error instanceof Damaged && /declared compromised/.test(error.message);
  });
});
