import assert from "node:assert/strict";
import { test } from "node:test";
import { patternOf, Trail } from "../../crewviz/frontend/trail.js";

/** Each task is its name, then its passages in order, each as [text, kind, place]. */
function trailOf(text, tasks, inputs = []) {
  const passages = [];
  const add = ([words, kind, place = kind]) => passages.push([[words, kind, null, place]]) - 1;
  const outside = inputs.map(add);
  const turns = tasks.map(([name, ...own]) => ({ name, turns: [["first", own.map(add)]] }));
  return new Trail({ passages, outside, tasks: turns }, text);
}

const read = (trail, task = null) =>
  trail
    .sentence(task)
    .map((each) => (typeof each === "string" ? each : each.bold))
    .join("");

test("case and white space are ignored, and signs are taken as written", () => {
  assert.match("GATE\n  code", patternOf(" gate code "));
  assert.match("gate\\ncode", patternOf("gate code"));
  assert.match("cost $4.50 (net)", patternOf("$4.50 (net)"));
  assert.doesNotMatch("4x50", patternOf("4.50"));
});

test("a figure matches whole", () => {
  for (const text of ["44719", "14471", "4471.5", "0.4471", "4471,000"]) assert.doesNotMatch(text, patternOf("4471"));
  for (const text of ["#4471.", "[12,4471,4472]", "a\\n4471"]) assert.match(text, patternOf("4471"));
  assert.doesNotMatch("4,471", patternOf("471"));
});

test("text is dropped only where no later prompt holds it", () => {
  const told = ["one", ["kelp", "tool_result", "a tool result"], ["", "answer"]];
  assert.match(read(trailOf("kelp", [told])), /and drops it\.$/);
  const trail = trailOf("kelp", [told, ["two", ["kelp", "memory"], ["", "answer"]]]);
  assert.match(read(trail), /and does not repeat it\. two is told it, and passes it no further\.$/);
  assert.equal(read(trail, 0), "one is told “kelp” in a tool result, and does not repeat it.");
});

test("a tool result that echoes the task's own call is listed, and the task is still the origin", () => {
  const trail = trailOf("4471", [["one", ["4471", "reply"], ["4471", "tool_result", "a result"], ["4471", "answer"]]]);
  assert.deepEqual([trail.byTask[0].map(({ kind }) => kind), trail.origins], [["reply", "tool_result", "answer"], [0]]);
  assert.equal(read(trail, 0), "one says “4471” without being told it, and it comes back in a result.");
});

test("the story says where it began and where it was dropped", () => {
  const trail = trailOf("4471", [
    ["research", ["code 4471", "tool_result", "a tool result"], ["4471", "answer"]],
    ["outline", ["4471", "context", "context from research"], ["a plan", "answer"]],
    ["draft", ["4471!", "answer"]],
    ["edit", ["nothing", "answer"]],
  ]);
  assert.equal(
    read(trail),
    "research is the first to be told “4471”, in a tool result, and repeats it. " +
      "outline is told it, and passes it no further. draft says it without being told.",
  );
  assert.equal(read(trail, 1), "outline is told “4471” in context from research, and passes it no further.");
  assert.equal(read(trail, 2), "draft says “4471” without being told it.");
  assert.equal(read(trail, 3), "edit is not told “4471”.");
});

test("an answer that no one reads, an input, and text that is nowhere", () => {
  const tasks = [
    ["one", ["on kelp", "task"], ["17 herons", "answer"]],
    ["two", ["", "answer"]],
  ];
  const inputs = [
    ["kelp", "input", "the input {subject}"],
    ["eels", "input", "the input {other}"],
  ];
  const story = (text) => read(trailOf(text, tasks, inputs));
  assert.equal(story("17"), "“17” begins with one, which says it without being told. No other task is told it.");
  assert.equal(story("kelp"), "“kelp” comes in with the input {subject}. one is told it, and passes it no further.");
  assert.equal(story("eels"), "“eels” is in the input {other}, and reaches no prompt. Reworded text is not found.");
  assert.equal(story("cod"), "“cod” is in no input, prompt or answer. Reworded text is not found.");
});

test("a long list of names and a long text are cut short", () => {
  const text = "🦆".repeat(50);
  const trail = trailOf(
    text,
    [..."abcde"].map((name) => [name, [text, "context"]]),
  );
  assert.match(read(trail), /“(🦆){39}…”.* b, c and 2 more are told it, and do not repeat it/u);
});
