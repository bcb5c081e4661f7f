import { getJson } from "./api.js";
import { allowAttachments, setUpAttachments } from "./attachments.js";
import { setUpChat } from "./chat.js";
import { refreshDashboard, showMemory } from "./dashboard.js";
import { byId } from "./dom.js";
import { apiKey, setUpSettings, showDefaults } from "./settings.js";

const POLL_MS = 1000;
let reconnection = 0;

function setStatus(text) {
  byId("status").textContent = text;
  byId("status").hidden = !text;
}

async function connect() {
  clearTimeout(reconnection);
  try {
    const props = await getJson("props");
    byId("model").textContent = props.model_alias;
    showDefaults(props.default_generation_settings.params);
    allowAttachments(props.modalities.vision);
    showMemory(props.memory);
    setStatus("");
  } catch (error) {
    const needsKey = error.status === 401 && !apiKey();
    if (needsKey) return setStatus("This server needs an API key. Enter it in Settings.");
    setStatus(error.status ? error.message : "The server does not answer.");
    if (!error.status || error.status === 503) reconnection = setTimeout(connect, POLL_MS);
  }
}

const currentView = () => (location.hash === "#server" ? "server" : "chat");

function showView() {
  for (const link of document.querySelectorAll("nav a")) {
    const view = link.hash.slice(1);
    link.ariaCurrent = view === currentView() ? "page" : null;
    byId(`${view}-view`).hidden = view !== currentView();
  }
  if (currentView() === "server") refreshDashboard();
}

async function poll() {
  if (currentView() === "server" && !document.hidden) await refreshDashboard();
  setTimeout(poll, POLL_MS);
}

setUpSettings(connect);
setUpChat();
setUpAttachments();
window.onhashchange = showView;
showView();
setTimeout(poll, POLL_MS);
connect();
