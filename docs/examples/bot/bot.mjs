#!/usr/bin/env node
// A chat bot over Drover's gateway. Usage: bot.mjs SESSION AGENT
//
// Each line of standard input is a message. When the agent asks for approval, the next line answers.
import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const [session, agent] = process.argv.slice(2);
const url = new URL(`${process.env.DROVER_GATEWAY}/v1/sessions/${session}`);
const headers = { Authorization: `Bearer ${process.env.DROVER_TOKEN}` };
const input = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const endings = ["response.completed", "response.failed", "response.cancelled"];

// Opens a request, and waits out whatever may pass.
async function call(path, options) {
  for (; ; await sleep(1000)) {
    const response = await fetch(url + path, { headers, ...options }).catch(() => null);
    if (response?.ok) return response;
    if (response && response.status < 500 && response.status !== 429) {
      console.error((await response.json()).error.message);
      process.exit(1);
    }
  }
}

// Returns the command's result. With its id, it takes effect once however often it is sent.
async function send(command, fields) {
  const body = JSON.stringify({ id: randomUUID(), ...fields });
  for (; ; await sleep(1000)) {
    const response = await call(`/${command}?wait=result`, { method: "POST", body });
    const result = await response.json().catch(() => null);
    if (result && response.status === 200) return result;
  }
}

// Yields each event after a seq once, through any loss of the gateway.
async function* events(after) {
  for (; ; await sleep(1000)) {
    const stream = await call(`/events?after=${after}`);
    let unfinished = "";
    try {
      for await (const text of stream.body.pipeThrough(new TextDecoderStream())) {
        const lines = (unfinished + text).split("\n");
        unfinished = lines.pop();
        for (const line of lines.filter((line) => line.startsWith("data: "))) {
          const event = JSON.parse(line.slice(6));
          if (!event.seq) continue; // a delta has none
          after = event.seq;
          yield event;
        }
      }
    } catch {
      // The stream broke, and goes on from the last whole event.
    }
  }
}

async function ask(request) {
  const reply = async (prompt) => {
    console.log(prompt);
    return (await input.next()).value?.trim() ?? "";
  };
  const answer = { request: request.request };
  if (request.kind === "question") {
    answer.answers = {};
    for (const question of request.questions) answer.answers[question.id] = [await reply(question.text)];
  } else {
    answer.decision = (await reply(`Allow ${request.summary ?? "it"}? [y/n]`)) === "y" ? "allow" : "deny";
  }
  const { error } = await send("approval", answer);
  if (error) console.log(error.message);
}

async function turn(text) {
  const result = await send("message", { agent, text });
  const first = result.original ?? result; // for a repeat, the first result counts
  if (first.outcome !== "accepted") return result.error.message;
  const info = await (await call("/info")).json();
  for (const request of info.approvals) await ask(request); // an earlier turn may be waiting for one
  for await (const event of events(first.seq)) {
    if (event.type === "approval.requested" && event.seq > info.last_seq) {
      await ask(event);
    } else if (event.type === "session.deleted") {
      return "the session was deleted";
    } else if (event.turn === result.id && endings.includes(event.type)) {
      return event.error?.message ?? event.text;
    }
  }
}

for await (const message of input) {
  if (message.trim()) console.log((await turn(message.trim())).trimEnd());
}
