// The parts of the console that need no page.
import assert from "node:assert/strict";
import test from "node:test";
import { chinese } from "../../../broker/console/core/chinese.js";
import { ticks } from "../../../broker/console/core/format.js";
import { History } from "../../../broker/console/session/history.js";
import { Emulator } from "../../../broker/console/terminal/emulator.js";
import { pasted } from "../../../broker/console/terminal/keys.js";

const textOf = (lines) =>
  lines
    .map((cells) =>
      cells
        .map(({ text }) => text)
        .join("")
        .trimEnd(),
    )
    .join("|");

/** `^` stands for ESC. */
function terminalAfter(output, answers = []) {
  const emulator = new Emulator(6, 3, (text) => answers.push(text));
  emulator.write(output.replaceAll("^", "\x1b"));
  return emulator;
}

test("sequences do what they do in xterm", () => {
  const screens = {
    "abcdef\r\ng": "abcdef|g|",
    abcdefg: "abcdef|g|",
    "^[?7labcdefg": "abcdeg||",
    "1\r\n2\r\n3\r\n4": "2|3|4",
    "abc^[2;3Hx^[Ay^[2Dz": "abzy|  x|",
    "abcdef^[3G^[K": "ab||",
    "abcdef^[3G^[1K": "   def||",
    "abcdef^[2G^[2P": "adef||",
    "abcdef^[2G^[2@": "a  bcd||",
    "abcdef^[2G^[2X": "a  def||",
    "abc\r^[4hx^[4ly": "xybc||",
    "1\r\n2\r\n3^[2H^[L": "1||2",
    "1\r\n2\r\n3^[1H^[M": "2|3|",
    "1\r\n2\r\n3^[2H^[J": "1||",
    "1\r\n2\r\n3^[1;2r^[2H\n": "2||3",
    "1\r\n2^[H^M": "|1|2",
    "main^[?1049hother^[?1049l!": "main!||",
    "a^7^[3;1Hb^8c": "ac||b",
    abcde中: "abcde|中|",
    "中文\rx": "x 文||",
    "e\u0301bcdef": "e\u0301bcdef||",
    "^(0lqk^(Bq": "┌─┐q||",
    "a^[3b\tz": "aaaa z||",
    "^]0;title\x07a^]52;c;eA==^\\b^Pq#0^\\c": "abc||",
  };
  for (const [output, screen] of Object.entries(screens)) {
    assert.equal(textOf(terminalAfter(output).screen.lines), screen, JSON.stringify(output));
  }
});

test("colours come in every spelling", () => {
  const [cells] = terminalAfter("^[1;31ma^[0;38;5;196mb^[38;2;1;2;3;44mc^[m^[38:2::4:5:6md^[me").screen.lines;
  assert.deepEqual(
    cells.slice(0, 5).map(({ style }) => style),
    [
      { bold: true, colour: "var(--ansi-1)" },
      { colour: "rgb(255 0 0)" },
      { colour: "rgb(1 2 3)", background: "var(--ansi-4)" },
      { colour: "rgb(4 5 6)" },
      {},
    ],
  );
});

test("a paste cannot end its own brackets", () => {
  assert.equal(pasted("a\x1b[201~\r\nb", true), "\x1b[200~a[201~\rb\x1b[201~");
});

function randomOutput(below) {
  const pick = (choices) => choices[below(choices.length)];
  const number = () => pick(["", 0, 1, 2, 4, 5, 6, 7, 25, 38, 48, 1049, below(90), 1e12]);
  const command = () =>
    `\x1b[${pick(["", "", "?", ">"])}${number()}${pick(["", ";", ":"])}${number()}${String.fromCharCode(64 + below(63))}`;
  const escape = () => `\x1b${pick([..."78DEMc]P\\", "(0", ")0", "(B"])}`;
  const text = () => pick([..."ab 中😀\u0301\u200d\r\n\b\t\x0e\x0f\x07\ud800", String.fromCharCode(below(256))]);
  return Array.from({ length: 60 }, () => pick([command, command, escape, text, text, text])()).join("");
}

test("random output leaves a whole grid, the same however it is cut up, and gets only numbers for answers", () => {
  for (let seed = 1; seed <= 200; seed++) {
    let state = seed * 7919;
    const below = (limit) => (state = (state * 48271) % 0x7fffffff) % limit;
    const answer = (text) => assert.match(text.slice(1), /^\[[?\d;]+[cnR]$/);
    const [whole, pieces] = [new Emulator(20, 6, answer), new Emulator(20, 6, answer)];
    for (let round = 0; round < 10; round++) {
      const [output, columns, rows] = [randomOutput(below), 2 + below(30), 1 + below(10)];
      for (const emulator of [whole, pieces]) emulator.resize(columns, rows);
      whole.write(output);
      for (const character of output) pieces.write(character);
      const { lines, x, y } = whole.screen;
      assert.deepEqual(
        lines.map((cells) => cells.filter(Boolean).length),
        Array(rows).fill(columns),
        `seed ${seed}`,
      );
      assert.ok(lines[y]?.[x], `seed ${seed}`);
      assert.equal(JSON.stringify(pieces.screen), JSON.stringify(whole.screen), `seed ${seed}`);
    }
  }
});

test("a lane has the state of its time, and keeps its result", () => {
  const history = new History();
  const own = (type, more) => ({ type, name: "ann", ...more });
  history.add([own("agent.spawned"), own("turn.started"), { type: "question.asked", from: "ann", to: "human" }]);
  history.add([
    { type: "question.closed", to: "ann" },
    own("agent.completed", { status: "success" }),
    own("agent.ended"),
  ]);
  const states = [0, 1, 2, 3, 4, 5, 6].map((count) => history.byName.get("ann").stateAfter(count));
  assert.deepEqual(states, ["", "starting", "working", "waiting", "working", "success", "success"]);
});

test("past its limit, the history drops the oldest events and stays consistent", () => {
  const history = new History();
  history.add([{ type: "turn.started", name: "ann" }]);
  const dropped = history.add(
    Array.from({ length: 300000 }, (_, seq) => ({ seq, type: "x", name: seq % 2 ? "ann" : "bob" })),
  );
  const ann = history.byName.get("ann");
  assert.deepEqual(
    [dropped, history.events.length, ann.positions.length, ann.stateAfter(0)],
    [100001, 200000, 100000, "working"],
  );
  assert.ok(ann.positions.every((position) => history.events[position].name === "ann"));
});

test("no label of the axis repeats the one before it", () => {
  const labelsAt = (...seconds) =>
    ticks(seconds.map((each) => `2026-01-02T03:04:${each}Z`)).map((label) => label.slice("03:04:".length));
  assert.deepEqual(labelsAt("20.900", "21.100"), ["20", "21"]);
  assert.deepEqual(labelsAt("20.900", "21.100", "21.350", "21.350"), ["20.900", "21.100", "21.350", ""]);
});

test("each translation has the placeholders of its English", () => {
  const placeholders = (text) => (text.match(/\{\w+\}/g) ?? []).sort();
  for (const [english, translation] of Object.entries(chinese))
    assert.deepEqual(placeholders(translation), placeholders(english));
});
