// The entry point: load the modules, and highlight the section of the next step.

import { getElement, setText } from "./dom.js";
import "./files.js";
import "./live.js";
import { state, updateState, watchState } from "./state.js";
import { pollStatus } from "./status.js";
import { groupTakesByLabel, loadTakes } from "./takes.js";
import "./suggestions.js";
import "./teach.js";
import "./versions.js";

function getNextSectionId() {
  const labelCount = groupTakesByLabel().size;
  if (state.isRecording) return "record";
  if (labelCount >= (state.status.version ? 1 : 2)) return "teach";
  if (!state.isCameraOn && !labelCount) return "camera-setup";
  return state.status.version ? "live" : "record";
}

getElement("layout").onchange = ({ target }) => updateState({ layout: target.value });

watchState(["status", "takes", "isCameraOn", "isRecording", "layout"], () => {
  const { version, classes, layout } = state.status;
  if (state.hasStatus) setText("model", version ? `Version ${version}: ${classes.join(", ")}` : "No model yet");
  const nextSectionId = getNextSectionId();
  for (const section of getElement("steps").children) section.classList.toggle("next", section.id === nextSectionId);
  for (const radio of getElement("layout").elements) radio.checked = radio.value === state.layout;
  const isLockedByTakes = state.takes.some((take) => take.chosen);
  getElement("layout").disabled = Boolean(version) || isLockedByTakes || state.isRecording;
  const takesNote = isLockedByTakes ? "To choose again, discard the takes." : "";
  setText("layout-note", version ? `The model keeps its layout, ${layout}.` : takesNote);
});

await loadTakes();
pollStatus();
