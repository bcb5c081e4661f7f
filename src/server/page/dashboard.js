// The server's view: what /metrics, /slots and /props say, over all clients.

import { getJson, getMetrics } from "./api.js";
import { byId, count, element, percent, svg } from "./dom.js";

const MAX_SAMPLES = 120;
const MAX_POSITIONS = 8;
const samples = []; // Of the replies that ended between two looks: their `speed`, and what `plain` decoding would give.
let memory = [];
let earlier = { tokens_predicted_seconds_total: 0, plain_seconds_total: 0, tokens: 0 };

const card = (title, ...content) => element("section", {}, element("h2", {}, title), ...content);
const note = (text) => element("p", { class: "note" }, text);

// Each row has a `label`, a `share` from 0 to 1, a `text` and perhaps a `source`.
function bars(rows) {
  if (rows.length === 0) return note("Nothing yet.");
  const cells = rows.flatMap(({ label, share, text, source }) => {
    const fill = element("div", { "data-source": source });
    fill.style.width = `${100 * (share || 0)}%`;
    return [element("span", {}, label), element("div", { class: "bar" }, fill), element("span", {}, text)];
  });
  return element("div", { class: "bars" }, cells);
}

const shareRow = (label, part, whole) => ({ label, share: part / whole, text: `${percent(part, whole)} of ${count(whole)}` });

function recordSpeed(m) {
  const now = { ...m, tokens: m.predicted_tokens_seconds * m.tokens_predicted_seconds_total };
  const change = (name) => now[name] - earlier[name];
  const seconds = change("tokens_predicted_seconds_total");
  if (seconds > 0) samples.push({ speed: change("tokens") / seconds, plain: change("tokens") / change("plain_seconds_total") });
  samples.splice(0, samples.length - MAX_SAMPLES);
  earlier = now;
}

function speedChart() {
  if (samples.length === 0) return [note("Nothing yet.")];
  const top = Math.max(...samples.flatMap(({ speed, plain }) => [speed, plain]));
  const line = (name) => {
    const points = samples.map((s, i) => `${(100 * (i + 0.5)) / samples.length} ${100 - (95 * s[name]) / top}`);
    const dots = svg("path", { class: "dots", d: points.map((point) => `M${point}h0`).join("") });
    return svg("g", { class: name }, svg("path", { d: `M${points.join("L")}` }), dots);
  };
  const { speed, plain } = samples.at(-1);
  const caption = `Replies as they end. The last: ${speed.toFixed(1)} tokens/s, against ${plain.toFixed(1)} without drafts (grey).`;
  const box = { class: "chart", viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": caption };
  return [svg("svg", box, line("plain"), line("speed")), note(caption)];
}

function costCurve(seconds = new Map()) {
  const [plain, dearest] = [seconds.get("1"), Math.max(...seconds.values())];
  const rows = [...seconds].map(([tokens, cost]) => ({
    label: tokens === "1" ? "1 token" : `${tokens} tokens`,
    share: cost / dearest,
    text: `${(1000 * cost).toFixed(1)} ms · ${(cost / plain).toFixed(2)}×`,
  }));
  return [bars(rows), note("As measured lately. The flatter it is, the more drafts are worth checking.")];
}

function figures(m) {
  const figure = (value, meaning) => element("div", {}, element("b", {}, value), meaning);
  const cached = m.prompt_tokens_cached_total;
  return element(
    "section",
    { class: "wide figures" },
    figure(m.predicted_tokens_seconds.toFixed(1), "reply tokens/s"),
    figure(`${m.speedup.toFixed(1)}×`, "plain decoding"),
    figure(m.tokens_per_step.toFixed(1), "tokens a step"),
    figure(count(m.prompt_tokens_seconds), "prompt tokens/s"),
    figure(percent(cached, cached + m.prompt_tokens_total), "of prompts cached"),
    figure(count(m.requests_deferred), "waiting"),
  );
}

function metricCards(m) {
  recordSpeed(m);
  const sources = [...(m.draft_tokens_total ?? [])].filter(([, drafted]) => drafted > 0).map(([source, drafted]) => ({
    ...shareRow(source, m.accepted_tokens_total.get(source), drafted),
    source,
  }));
  const positions = [...(m.drafted_steps_per_pos_total ?? [])].slice(0, MAX_POSITIONS).map(([position, drafted]) =>
    shareRow(`${Number(position) + 1} ahead`, m.spec_decode_num_accepted_tokens_per_pos_total.get(position), drafted),
  );
  return [
    figures(m),
    card("Speed", speedChart()),
    card("Drafts accepted, by source", bars(sources)),
    card("Drafts accepted, by position", bars(positions)),
    card("Cost of a pass", costCurve(m.pass_seconds)),
  ];
}

function slotCard(slots) {
  const row = ({ id, is_processing: busy, n_prompt_tokens: tokens = 0, n_ctx: context }) => ({
    label: `${id}: ${busy ? "busy" : "idle"}`,
    share: tokens / context,
    text: `${count(tokens)} of ${count(context)} tokens`,
  });
  return card("Slots", bars(slots.map(row)));
}

function memoryCard({ device, total, parts }) {
  const size = (bytes) => (bytes < 2 ** 30 ? `${count(bytes / 2 ** 20)} MiB` : `${(bytes / 2 ** 30).toFixed(1)} GiB`);
  const used = Object.entries(parts).filter(([, bytes]) => bytes > 0);
  const sum = used.reduce((all, [, bytes]) => all + bytes, 0);
  const rows = used.map(([label, bytes]) => ({ label, share: bytes / total, text: size(bytes) }));
  return card(`Memory: ${device}`, bars(rows), note(`At most ${size(sum)} of ${size(total)}, when the context and the cache are full.`));
}

export function showMemory(devices) {
  memory = devices.map(memoryCard);
}

export async function refreshDashboard() {
  const parts = await Promise.all([
    getMetrics().then(metricCards, (error) => card("Speed and drafts", note(error.message))),
    getJson("slots").then(slotCard, (error) => card("Slots", note(error.message))),
  ]);
  byId("server-view").replaceChildren(...parts.flat(), ...memory);
}
