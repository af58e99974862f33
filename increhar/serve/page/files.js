// Create takes from chosen or dropped files and directories.

import { fetchApi } from "./api.js";
import { formatCount, formatList, getElement, showMessage } from "./dom.js";
import { reportAddedTakes } from "./record.js";
import { formatError } from "./references.js";
import { state } from "./state.js";
import { addTakes } from "./takes.js";
import { isLongRecording, openTimeline } from "./timeline.js";

const MAX_LISTED_PROBLEMS = 5;

/** Returns [relative path, file] for the file `entry`, or for each file below that directory. Skips hidden ones. */
async function listFiles(entry) {
  if (entry.name.startsWith(".")) return [];
  if (entry instanceof File) return [[entry.name, entry]];
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise(entry.file.bind(entry))]];
  const reader = entry.createReader();
  const readBatch = () => new Promise(reader.readEntries.bind(reader));
  const children = [];
  for (let batch = await readBatch(); batch.length; batch = await readBatch()) children.push(...batch);
  return (await Promise.all(children.map(listFiles))).flat();
}

/** The typed name applies to takes without a label, and to all takes unless they have several labels. */
function applyTypedName(takes, typedName) {
  const hasSeveralLabels = new Set(takes.map(({ clip }) => clip.label)).size > 1;
  for (const { clip } of takes) if (typedName && !(hasSeveralLabels && clip.label)) clip.label = typedName;
}

async function importFiles(entries) {
  const typedName = getElement("name").value.trim();
  const files = (await Promise.all(entries.map(listFiles))).flat();
  if (!files.length) throw new Error("There are no files in that. Drop pose files, videos, or a directory of them.");
  showMessage("record-message", `Reading ${formatCount(files.length, "file")}…`);
  const body = new FormData();
  for (const [path, file] of files) body.append("files", file, path);
  // Video defaults to mediapipe33. Omitting it lets other files keep their layouts.
  const layout = state.status.version || state.layout === "mediapipe33" ? null : state.layout;
  const { takes, problems } = await fetchApi("read-takes", { method: "POST", body, query: { layout } });
  if (!typedName && takes.length === 1 && isLongRecording(takes[0].clip)) return openTimeline(takes[0].clip);
  applyTypedName(takes, typedName);
  const labelled = takes.filter(({ clip }) => clip.label);
  const unlabelled = takes.filter(({ clip }) => !clip.label);
  const addedTakes = await addTakes(labelled);
  const copies = labelled.filter((take) => !addedTakes.includes(take));
  const formatNames = (skippedTakes) => formatList(skippedTakes.map(({ clip }) => clip.name));
  const messages = problems
    .slice(0, MAX_LISTED_PROBLEMS)
    .map(({ detail, references }) => formatError(detail, references));
  const omittedCount = problems.length - messages.length;
  if (omittedCount) messages.push(`Skipped ${omittedCount} more.`);
  if (copies.length) messages.push(`Skipped ${formatNames(copies)}: already among the takes.`);
  if (unlabelled.length) messages.push(`Name the movement, and then add ${formatNames(unlabelled)} again.`);
  reportAddedTakes(addedTakes, messages);
}

const showError = (error) => showMessage("record-message", error.message, true);

const fileInput = getElement("files");
getElement("choose-files").onclick = () => fileInput.click();
fileInput.onchange = () => {
  const files = [...fileInput.files];
  fileInput.value = "";
  importFiles(files).catch(showError);
};
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dropping", type === "dragover");
    if (type !== "drop") return;
    const entries = [...event.dataTransfer.items]
      .filter(({ kind }) => kind === "file")
      .map((item) => (item.webkitGetAsEntry()?.isDirectory ? item.webkitGetAsEntry() : item.getAsFile()));
    if (entries.length) importFiles(entries).catch(showError);
  });
}
