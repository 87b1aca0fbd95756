// Keeps the answers that the page is drawn from.
import { Refused, get } from "./api.js";
import { query } from "./path.js";

// An answer that repeats may be this late before it stops counting, and is given up after livePatience.
const grace = 8000;
const livePatience = 30_000;

// A clock that is set back must not keep an answer young.
export const since = (time) => Math.abs(Date.now() - time);

// Feed is the latest answer to one request. With an interval, it is asked again for as long as it is wanted.
class Feed {
  value;
  error;
  answeredAt = 0;
  #askedAt = 0;
  #endedAt = 0;
  #asking = false;
  #stop = new AbortController();

  constructor(route, parameters, every) {
    Object.assign(this, { route, parameters, every });
  }

  // current is true while the value may pass for the truth.
  get current() {
    return this.value !== undefined && !this.error && (!this.every || since(this.answeredAt) < this.every + grace);
  }

  // silent is true if the mds is to blame for the lack of a current value, and not a tab that was asleep.
  get silent() {
    return !this.current && (this.error !== undefined || (this.#asking && since(this.#askedAt) > grace / 2));
  }

  async askIfDue(now, done) {
    const due = !this.#askedAt || (this.every > 0 && (now || since(this.#endedAt) >= this.every));
    if (this.#asking || !due || (document.hidden && this.#askedAt)) return; // a tab that nobody sees costs the mds nothing
    [this.#asking, this.#askedAt] = [true, Date.now()];
    const signal = AbortSignal.any([this.#stop.signal, ...(this.every ? [AbortSignal.timeout(livePatience)] : [])]);
    try {
      this.value = await get(this.route, this.parameters, signal);
      [this.error, this.answeredAt] = [undefined, Date.now()];
    } catch (error) {
      this.error = error;
    }
    [this.#asking, this.#endedAt] = [false, Date.now()];
    if (!this.#stop.signal.aborted) done(this.error instanceof Refused ? this.error : undefined);
  }

  stop() {
    this.#stop.abort();
  }
}

// Feeds runs the requests that the last drawing wanted, and ends all others.
export class Feeds {
  #all = new Map();

  // changed is called after each answer, with the refusal if it was one.
  constructor(changed) {
    this.changed = changed;
  }

  // during runs a drawing, and gives it want(route, parameters, interval), which returns a Feed.
  during(draw) {
    const wanted = new Map();
    draw((route, parameters = {}, every = 0) => {
      const key = route + query(parameters);
      if (!wanted.has(key)) wanted.set(key, this.#all.get(key) ?? new Feed(route, parameters, every));
      return wanted.get(key);
    });
    for (const [key, feed] of this.#all) if (!wanted.has(key)) feed.stop();
    this.#all = wanted;
    this.ask();
  }

  // ask sends the requests that are due; with now, all that repeat.
  ask(now = false) {
    for (const feed of this.#all.values()) feed.askIfDue(now, this.changed);
  }
}
