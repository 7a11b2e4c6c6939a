// Lets tools run while a recorder that only observes is away, and reports them afterwards.

import { ActumError, Damaged, Denied, StorageError, warn } from "./errors.js";
import type { Gaps } from "./gaps.js";
import type { Transport } from "./transport.js";

/** A call with this timeout makes one try, and gives it about a second. */
const ONE_TRY_MS = 1;
const LOOK_INTERVAL_MS = 500;
const QUICK_LOOK_MS_MAX = 200;

/** Once one call has waited in vain, the others wait no more, until the recorder is back. */
export class Outage {
  /** The links whose last call was stopped. An outage must not let them go on. */
  readonly #refused = new Set<string>();
  #isOn = false;
  #isClosed = false;
  #looksAreQuick = true;
  #looking: Promise<void> | undefined;
  /** Notes and reports take turns, so that this process counts no call twice. */
  #turn: Promise<unknown> = Promise.resolve();
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly transport: Transport,
    private readonly secret: string,
    private readonly gaps: Gaps,
  ) {}

  get observes(): boolean {
    return this.transport.observes;
  }

  async start(): Promise<void> {
    await this.gaps.prepare();
    if (await this.gaps.areWaiting()) await this.#look();
  }

  /** What `record` gives, or nothing if the call may run unrecorded. It has then been noted. */
  async admit<T>(link: string, tool: string, record: () => Promise<T>): Promise<T | undefined> {
    if (this.#isOn && (await this.#excuses(link))) {
      // A report may end the outage while this call waits for its turn.
      if (await this.#inTurn(async () => this.#isOn && this.#note(link, tool))) return;
    }
    try {
      const recorded = await record();
      this.#refused.delete(link);
      return recorded;
    } catch (error) {
      if (error instanceof Denied || error instanceof Damaged) this.#refused.add(link);
      if (!(error instanceof StorageError && (await this.#excuses(link)))) throw error;
    }
    await this.#inTurn(() => this.#note(link, tool));
  }

  async #note(link: string, tool: string): Promise<true> {
    await this.gaps.note(link, tool);
    if (!this.#isOn) warn("tools run unrecorded", "the recorder is away");
    this.#isOn = true;
    this.#timer ??= setInterval(() => this.#look(), LOOK_INTERVAL_MS).unref();
    return true;
  }

  async #excuses(link: string): Promise<boolean> {
    if (this.#isClosed || this.#refused.has(link)) return false;
    // It may be back, and enforcing. One that hangs is asked by the timer alone, until another
    // client with this credential has got through to it and reported the notes.
    if (this.#looksAreQuick || !(this.#isOn && (await this.gaps.areWaiting()))) await this.#look();
    return this.observes;
  }

  #inTurn<T>(job: () => Promise<T>): Promise<T> {
    const done = this.#turn.then(job);
    this.#turn = done.catch(() => {});
    return done;
  }

  /** Asks the recorder for its mode, and reports what waits. That ends the outage. */
  #look(): Promise<void> {
    this.#looking ??= this.#report().finally(() => {
      this.#looking = undefined;
    });
    return this.#looking;
  }

  async #report(): Promise<void> {
    const call = (path: string, body?: string) =>
      this.transport.call(path, this.secret, body, ONE_TRY_MS);
    const start = performance.now();
    try {
      await call("/v1/session");
      await this.#inTurn(async () => {
        await this.gaps.report((report) => call("/v1/gap", report));
        this.#end();
      });
    } catch (error) {
      if (error instanceof ActumError && !(error instanceof StorageError)) {
        this.transport.observes = false;
        this.#end();
      }
    }
    this.#looksAreQuick = performance.now() - start < QUICK_LOOK_MS_MAX;
  }

  #end(): void {
    clearInterval(this.#timer);
    [this.#timer, this.#isOn] = [undefined, false];
  }

  async close(): Promise<void> {
    if (this.#isClosed) return;
    await this.#looking;
    if (await this.gaps.areWaiting()) await this.#look();
    if (await this.gaps.areWaiting()) {
      warn("a gap is not reported yet", "the next client with this credential will report it");
    }
    this.#isClosed = true;
    this.#end();
  }
}
