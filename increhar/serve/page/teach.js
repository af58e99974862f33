// Teach the pending takes.

import { runChanges } from "./changes.js";
import { formatCount, formatList, getElement, setText } from "./dom.js";
import { state, watchState } from "./state.js";
import { clearUndoStack, groupTakesByLabel, removeTakes, resolveLabel } from "./takes.js";

async function submitTakes(postChange) {
  const { version, classes } = state.status;
  const layout = !version && state.takes.some((take) => take.chosen) ? state.layout : null;
  const selectRoute = (take) => (classes.includes(resolveLabel(take.clip.label)) ? "add-clips" : "add-class");
  for (const [route, takes] of Map.groupBy(state.takes, selectRoute)) {
    const clips = takes.map(({ clip }) => ({ ...clip, label: resolveLabel(clip.label) }));
    await postChange(route, { clips, query: { layout } });
    await removeTakes(takes);
  }
  setText("record-message", "");
  clearUndoStack();
}

export const teachTakes = (outputId) =>
  runChanges(outputId, "Your takes are kept, so you can press Teach again.", submitTakes);

getElement("teach-button").onclick = () => teachTakes("teach-message");

watchState(["takes", "status", "isChangeRunning", "isRecording"], () => {
  const groups = [...groupTakesByLabel()].map(([label, takes]) => `${formatCount(takes.length, "take")} of ${label}`);
  setText("pending-takes", groups.length ? `Ready: ${formatList(groups)}.` : "No takes are waiting.");
  getElement("teach-button").disabled = !groups.length || state.isChangeRunning || state.isRecording;
});
