// The conversation, and the colouring of each token by the source that drafted it.

import { streamChat } from "./api.js";
import { hasAttachments, takeAttachments, thumbnail } from "./attachments.js";
import { byId, count, element, percent } from "./dom.js";
import { renderMarkdown } from "./markdown.js";
import { requestFields, systemPrompt } from "./settings.js";

const turns = []; // Each has a `message`, and its `node`.
let running = null; // The AbortController of the reply that is being written.

function paceOf({ predicted_per_second: speed, speculation }) {
  const gain = speculation ? [" · ", element("b", {}, `${speculation.speedup.toFixed(1)}×`), " plain decoding"] : [];
  return [element("b", {}, speed.toFixed(1)), " tokens/s", ...gain];
}

function summaryOf(timings) {
  const sources = Object.entries(timings.speculation?.sources ?? {}).filter(([, { accepted }]) => accepted > 0);
  const shares = sources.map(([source, { accepted }]) =>
    element("span", { "data-source": source }, `${source} ${percent(accepted, timings.predicted_n)}`),
  );
  const prompt = `prompt ${count(timings.prompt_n + timings.cache_n)}, ${count(timings.cache_n)} cached`;
  return [element("span", {}, `${count(timings.predicted_n)} tokens · ${prompt}`), ...shares];
}

class Reply {
  message = { role: "assistant", content: "", reasoning_content: "" };
  #timings = null;
  #frame = 0;
  #decoder = new TextDecoder();
  #thought = element("div", { class: "prose" });
  #fold = element("details", { hidden: "" }, element("summary", {}, "Reasoning"), this.#thought);
  #answer = element("div", { class: "prose answer" });
  #tokens = element("div", { class: "tokens" });
  #summary = element("p", { class: "summary" }, "Reading the prompt…");
  node = element(
    "article",
    { "aria-label": "Reply", "aria-live": "polite", "aria-busy": "true" },
    element("div", { class: "reading" }, this.#fold, this.#answer),
    this.#tokens,
    this.#summary,
  );
  #unseen = document.createDocumentFragment();

  add({ choices: [choice], token_sources: tokens = [], timings }) {
    this.message.content += choice?.delta.content ?? "";
    this.message.reasoning_content += choice?.delta.reasoning_content ?? "";
    this.#timings = timings ?? this.#timings;
    for (const { piece, source } of tokens) {
      // A piece that is not whole characters comes as bytes.
      const text = typeof piece === "string" ? piece : this.#decoder.decode(Uint8Array.from(piece), { stream: true });
      this.#unseen.append(element("span", { "data-source": source, title: source ?? "not drafted" }, text));
    }
    this.#frame ||= requestAnimationFrame(() => this.#draw());
  }

  // `remark` says why the reply is not whole.
  end(remark, isError) {
    cancelAnimationFrame(this.#frame);
    this.#summary.replaceChildren();
    this.#draw();
    if (remark) keepingBottom(() => this.#summary.append(element("span", { class: isError ? "error" : null }, remark)));
    this.node.setAttribute("aria-busy", "false");
  }

  #draw() {
    this.#frame = 0;
    keepingBottom(() => {
      this.#fold.hidden = !this.message.reasoning_content;
      renderMarkdown(this.message.reasoning_content, this.#thought);
      renderMarkdown(this.message.content, this.#answer);
      this.#tokens.append(this.#unseen);
      if (!this.#timings) return;
      this.#summary.replaceChildren(...summaryOf(this.#timings));
      byId("pace").replaceChildren(...paceOf(this.#timings));
    });
  }
}

// Follows a growing reply, unless the reader has scrolled up.
function keepingBottom(change) {
  const scroller = byId("scroller");
  const atBottom = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  change();
  if (atBottom) scroller.scrollTop = scroller.scrollHeight;
}

function addTurn(turn) {
  turns.push(turn);
  byId("turns").append(turn.node);
  turn.node.scrollIntoView(false);
}

function setRunning(controller) {
  running = controller;
  byId("send").textContent = running ? "Stop" : "Send";
  byId("retry").disabled = Boolean(running) || turns.length === 0;
}

async function answer() {
  const system = systemPrompt() ? [{ role: "system", content: systemPrompt() }] : [];
  const messages = [...system, ...turns.map((turn) => turn.message)];
  const reply = new Reply();
  addTurn(reply);
  setRunning(new AbortController());
  const { signal } = running;
  try {
    let finish;
    for await (const chunk of streamChat({ ...requestFields(), messages, stream: true, timings_per_token: true }, signal)) {
      reply.add(chunk);
      finish = chunk.choices[0]?.finish_reason ?? finish;
    }
    reply.end(finish === "length" ? "Cut short by a limit" : "");
  } catch (error) {
    reply.end(signal.aborted ? "Stopped" : error.message, !signal.aborted);
  }
  setRunning(null);
}

function userTurn(text, images) {
  const parts = images.map(({ url }) => ({ type: "image_url", image_url: { url } }));
  const pictures = images.length > 0 ? [element("div", { class: "pictures" }, images.map(thumbnail))] : [];
  return {
    message: { role: "user", content: images.length > 0 ? [...parts, { type: "text", text }] : text },
    node: element("article", { class: "user", "aria-label": "You" }, pictures, text),
  };
}

function send() {
  const text = byId("message").value;
  if (running || !(text.trim() || hasAttachments())) return;
  byId("message").value = "";
  // An exchange that got no answer would only mislead the model, or overflow again.
  if (turns.at(-1)?.message.content === "") turns.splice(-2);
  addTurn(userTurn(text, takeAttachments()));
  answer();
}

export function setUpChat() {
  byId("composer").onsubmit = (event) => {
    event.preventDefault();
    running ? running.abort() : send();
  };
  byId("message").onkeydown = (event) => {
    if (event.key === "Escape") running?.abort();
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    send();
  };
  byId("retry").onclick = () => {
    turns.pop().node.remove();
    answer();
    byId("message").focus();
  };
  byId("clear").onclick = () => {
    running?.abort();
    turns.length = 0;
    takeAttachments();
    for (const id of ["turns", "pace"]) byId(id).replaceChildren();
    setRunning(running);
    byId("message").focus();
  };
}
