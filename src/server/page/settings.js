// The settings dialog, and what it adds to a request.

import { byId } from "./dom.js";

const dialog = byId("settings");
const fields = [...dialog.querySelectorAll("[name]")];
const numbers = fields.filter((field) => field.type === "number");
const valueOf = (name) => fields.find((field) => field.name === name).value.trim();

// A browser may forbid storage, and the settings then last as long as the page.
function withStorage(use) {
  try {
    for (const field of fields) use(field.name === "key" ? sessionStorage : localStorage, `gallop.${field.name}`, field);
  } catch {}
}

export const apiKey = () => valueOf("key");
export const systemPrompt = () => valueOf("system");

export function requestFields() {
  const request = Object.fromEntries(numbers.filter((f) => f.value !== "").map((f) => [f.name, f.valueAsNumber]));
  if (valueOf("thinking")) request.chat_template_kwargs = { enable_thinking: valueOf("thinking") === "on" };
  return request;
}

export function showDefaults(params) {
  for (const field of numbers) field.placeholder = params[field.name] >= 0 ? +params[field.name].toFixed(4) : "none";
}

export function setUpSettings(onClose) {
  withStorage((storage, key, field) => (field.value = storage.getItem(key) ?? ""));
  byId("open-settings").onclick = () => dialog.showModal();
  dialog.onclose = () => {
    withStorage((storage, key, field) => storage.setItem(key, field.value));
    onClose();
  };
}
