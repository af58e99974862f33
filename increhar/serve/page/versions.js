// The version history, with rollback and export.

import { fetchApi } from "./api.js";
import { runChanges, summarizeChange } from "./changes.js";
import { createElement, formatCount, getElement, showMessage } from "./dom.js";
import { state, watchState } from "./state.js";

async function downloadExport(stream) {
  const { version } = state.status;
  const fileName = `increhar-${version}${stream ? "-stream" : ""}.onnx`;
  showMessage("versions-message", "Exporting…");
  try {
    const blob = await fetchApi("export", { query: { version, stream } });
    createElement("a", { href: URL.createObjectURL(blob), download: fileName }).click();
    showMessage("versions-message", `Downloaded ${fileName}.`);
  } catch (error) {
    showMessage("versions-message", error.message, true);
  }
}

function restoreVersion(version) {
  const failureAdvice = "The list shows which version is in use.";
  runChanges("versions-message", failureAdvice, (postChange) => postChange("rollback", { query: { to: version } }));
}

function createVersionRow({ version, action, taught, classes, restored, created }) {
  const isCurrent = version === state.status.version && !state.status.problem;
  const properties = {
    onclick: () => restoreVersion(version),
    disabled: state.isChangeRunning,
    ariaLabel: `Roll back to version ${version}`,
  };
  const title = [createElement("b", {}, `Version ${version}`), ` ${summarizeChange(action, taught, restored)}`];
  const detailText = `${new Date(created).toLocaleString()} · ${formatCount(classes.length, "movement")}`;
  const details = createElement("small", { title: classes.join(", ") }, detailText);
  const control = isCurrent ? "In use" : createElement("button", properties, "Roll back");
  return createElement("li", {}, createElement("span", {}, ...title, details), control);
}

function renderVersions() {
  getElement("no-versions").hidden = state.versions.length > 0;
  getElement("exports").hidden = !state.status.version;
  getElement("versions").replaceChildren(...state.versions.toReversed().map(createVersionRow));
}

getElement("export-stream").onclick = () => downloadExport(true);
getElement("export-clips").onclick = () => downloadExport(false);
watchState(["versions", "isChangeRunning"], renderVersions);
