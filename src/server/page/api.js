// Calls to the server. Paths are relative, so that the page works below a prefix or a proxy's path.

import { apiKey } from "./settings.js";

// Throws the server's own message, with its `status`.
export async function call(path, options = {}) {
  const response = await fetch(path, { ...options, headers: apiKey() ? { Authorization: `Bearer ${apiKey()}` } : {} });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw Object.assign(new Error(body.error?.message ?? `status ${response.status}`), { status: response.status });
}

export const getJson = async (path) => (await call(path)).json();

// Yields the chunks of a streamed reply.
export async function* streamChat(request, signal) {
  const response = await call("v1/chat/completions", { method: "POST", body: JSON.stringify(request), signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) throw new Error("the connection closed before the reply ended");
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const line of lines.filter((each) => each.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const chunk = JSON.parse(line.slice("data: ".length));
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
}

// Prometheus's text as an object. A metric with a label becomes a Map from the label's value.
export async function getMetrics() {
  const metrics = {};
  const text = await (await call("metrics")).text();
  for (const [, name, label, value] of text.matchAll(/^\w+:(\w+)(?:\{\w+="(.*)"\})? (\S+)$/gm)) {
    if (label === undefined) metrics[name] = Number(value);
    else (metrics[name] ??= new Map()).set(label, Number(value));
  }
  return metrics;
}
