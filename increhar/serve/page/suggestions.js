// Suggest a new class when the same unknown movement recurs in front of the camera.

import * as camera from "./camera.js";
import { getElement, setText } from "./dom.js";
import { createReplayButton } from "./figure.js";
import { state, watchState } from "./state.js";
import { addTakes, resolveLabel } from "./takes.js";
import { teachTakes } from "./teach.js";

const SUGGESTION_SIZE = 5;
const MAX_GROUPS = 100;
const clipsByGroup = new Map(); // a full group stays, so that it is suggested once
let lastRecordedFrame = 0;
let suggestedClips = null;

function showSuggestion(clips) {
  suggestedClips = clips;
  getElement("suggestion").hidden = !clips;
  getElement("suggested-name").value = "";
  setText("suggestion-title", clips ? `You did this ${clips.length} times. Is it a new movement?` : "");
  const buttons = (clips ?? []).map((clip, index) => createReplayButton(clip, `Replay movement ${index + 1}`));
  getElement("suggested-takes").replaceChildren(...buttons);
}

function addMovement({ start, end, group }) {
  const clips = clipsByGroup.get(group) ?? [];
  const clip = start > lastRecordedFrame && camera.extractClip(start, end, [{ start, end }]);
  if (!clip || suggestedClips || clips.length === SUGGESTION_SIZE) return;
  clips.push({ ...clip, spans: null });
  clipsByGroup.delete(group); // so that the least recently extended group is first
  clipsByGroup.set(group, clips);
  if (clipsByGroup.size > MAX_GROUPS) clipsByGroup.delete(clipsByGroup.keys().next().value);
  if (clips.length === SUGGESTION_SIZE) showSuggestion(clips);
}

camera.replies.addEventListener("connect", () => clipsByGroup.clear()); // each stream numbers its own groups
camera.replies.addEventListener("reply", ({ detail: { unknown = [] } }) => {
  if (state.isRecording) lastRecordedFrame = camera.getCurrentFrame();
  unknown.forEach(addMovement);
});
getElement("dismiss-suggestion").onclick = () => showSuggestion(null);
getElement("suggestion").onsubmit = async (event) => {
  event.preventDefault();
  const label = resolveLabel(getElement("suggested-name").value.trim());
  const entries = suggestedClips.map((clip) => ({ clip: { ...clip, label } }));
  showSuggestion(null);
  await addTakes(entries);
  await teachTakes("live-message");
};

watchState(["isChangeRunning", "isRecording"], () => {
  getElement("teach-suggestion").disabled = state.isChangeRunning || state.isRecording;
});
