// The images that wait to be sent with the next message: chosen, pasted or dropped.

import { byId, element } from "./dom.js";

const TYPES = ["image/jpeg", "image/png", "image/webp"];
const waiting = []; // Each has a data `url`, and a `name`.

export const thumbnail = ({ url, name }) => element("img", { src: url, alt: name });

function draw() {
  const item = (image) => {
    const remove = element("button", { type: "button", "aria-label": `Remove ${image.name}` }, "×");
    remove.onclick = () => {
      waiting.splice(waiting.indexOf(image), 1);
      draw();
      byId("message").focus();
    };
    return element("li", {}, thumbnail(image), remove);
  };
  byId("attachments").replaceChildren(...waiting.map(item));
}

function dataUrlOf(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
}

async function attach(files) {
  byId("attachment-error").textContent = "";
  for (const file of files) {
    try {
      if (byId("attach").hidden) throw new Error("This server reads only text. For images, start it with --mmproj.");
      if (!TYPES.includes(file.type)) throw new Error(`${file.name} is not a JPEG, PNG or WebP image.`);
      waiting.push({ url: await dataUrlOf(file), name: file.name });
      draw();
    } catch (error) {
      byId("attachment-error").textContent = error.message;
    }
  }
}

export const hasAttachments = () => waiting.length > 0;

export function takeAttachments() {
  const taken = waiting.splice(0);
  byId("attachment-error").textContent = "";
  draw();
  return taken;
}

export function allowAttachments(allowed) {
  byId("attach").hidden = !allowed;
}

export function setUpAttachments() {
  const chooser = element("input", { type: "file", accept: TYPES.join(), multiple: "" });
  chooser.onchange = () => {
    attach([...chooser.files]);
    chooser.value = "";
    byId("message").focus();
  };
  byId("attach").onclick = () => chooser.click();
  const take = (event, { files }) => {
    if (files.length === 0) return;
    event.preventDefault();
    attach([...files]);
  };
  // Office programs copy a text together with a picture of it.
  byId("message").onpaste = (event) => {
    if (!event.clipboardData.types.includes("text/rtf")) take(event, event.clipboardData);
  };
  byId("chat-view").ondragover = (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  };
  byId("chat-view").ondrop = (event) => take(event, event.dataTransfer);
}
