// Record takes from the camera, each after a countdown.

import * as camera from "./camera.js";
import { createElement, formatCount, formatList, getElement, setText, showMessage } from "./dom.js";
import { state, updateState, watchState } from "./state.js";
import { addTakes, groupTakesByLabel, resolveLabel } from "./takes.js";

const FIRST_TAKE_DELAY_SECONDS = 2; // added to the first countdown, for the user to step back
const EMPTY_TAKE_MESSAGE = "A take showed nobody, and was left out. Follow the hint on the picture.";
const STALL_MESSAGE = "The recording stopped, as too few pictures were processed. Close other programs, and try again.";
const MAX_TAKE_ATTEMPTS = 3;
let audioContext;
let isSubmitting = false; // from the start of the camera until the last take is saved

/** Shows `text`, with a smaller `caption`, over the video. */
export function showCue(text = "", caption = "", className = "") {
  const cue = getElement("cue");
  cue.className = className;
  if (cue.textContent !== text + caption) cue.replaceChildren(text, caption && createElement("small", {}, caption));
}

/** An audible cue, because the screen is hard to read from a distance. */
function playTone(frequencyHertz) {
  const oscillator = new OscillatorNode(audioContext, { frequency: frequencyHertz });
  oscillator.connect(new GainNode(audioContext, { gain: 0.1 })).connect(audioContext.destination);
  oscillator.start();
  oscillator.stop(audioContext.currentTime + 0.12);
}

const isRecordingActive = () => state.isRecording && state.isCameraOn;

/** Calls `onTick` repeatedly until `condition` holds. Returns false if the recording or the camera was stopped. */
async function waitUntil(condition, onTick) {
  while (isRecordingActive() && !condition()) {
    onTick();
    await new Promise((resolve) => setTimeout(resolve, 40));
  }
  return isRecordingActive();
}

const waitUntilFrame = (frame, onTick) => waitUntil(() => camera.getCurrentFrame() >= frame, onTick);
const waitForPose = (minFrame, onTick) => waitUntil(() => camera.countReceivedFrames(minFrame) > 0, onTick);

/** Returns { clip, isStalled }, or null if the take was interrupted. `isStalled` means too few replies arrived. */
async function recordTake(title, countdownSeconds, takeSeconds) {
  const countdownStart = camera.getCurrentFrame();
  const start = countdownStart + camera.FPS * countdownSeconds;
  const end = start + camera.FPS * takeSeconds;
  const showCountdown = () => showCue(`${Math.ceil((start - camera.getCurrentFrame()) / camera.FPS)}`, title);
  if (!(await waitUntilFrame(start, showCountdown))) return null;
  playTone(880);
  if (!(await waitUntilFrame(end, () => showCue("Go!", title, "recording")))) return null;
  playTone(440);
  await waitForPose(end, () => showCue("", title)); // the reply to the take's last frame may be pending
  const isStalled = camera.countReceivedFrames(start, end) < camera.MIN_TRACKED_FRAMES;
  return { clip: camera.extractClip(countdownStart, end, [{ start, end }]), isStalled };
}

/** Returns the takes that were saved. A stalled take is repeated. */
async function recordTakes(label, takeCount, takeSeconds, pauseSeconds) {
  const savedTakes = [];
  // The first reply takes seconds on a slow machine, because the server loads the pose model.
  await waitForPose(camera.getCurrentFrame(), () => showCue("Get ready…"));
  for (let takeNumber = 1; takeNumber <= takeCount; takeNumber++) {
    const title = `${label}: take ${takeNumber} of ${takeCount}`;
    const countdownSeconds = pauseSeconds + (takeNumber === 1 ? FIRST_TAKE_DELAY_SECONDS : 0);
    let take = await recordTake(title, countdownSeconds, takeSeconds);
    for (let attempt = 2; take?.isStalled && attempt <= MAX_TAKE_ATTEMPTS; attempt++) {
      take = await recordTake(`${title} again, as the picture froze`, countdownSeconds, takeSeconds);
    }
    if (!take) break;
    if (take.clip) savedTakes.push(...(await addTakes([{ clip: { ...take.clip, label } }])));
    else showMessage("record-message", take.isStalled ? STALL_MESSAGE : EMPTY_TAKE_MESSAGE, true);
    if (take.isStalled) break;
  }
  return savedTakes;
}

const collectClassNames = () => new Set([...state.status.classes, ...groupTakesByLabel().keys()]);

/** Shows how many `takes` of each class were added, followed by `problems`. */
export function reportAddedTakes(takes, problems) {
  const takesByLabel = Map.groupBy(takes, ({ clip }) => resolveLabel(clip.label));
  const counts = [...takesByLabel].map(([label, { length }]) => `${formatCount(length, "take")} of ${label}`);
  const nextStep =
    collectClassNames().size < 2 ? "Now name a second movement, and record that." : "Discard any bad ones, and teach.";
  const summary = takes.length ? [`Added ${formatList(counts)}. ${nextStep}`] : [];
  showMessage("record-message", [...summary, ...problems].join("\n"), problems.length > 0);
  if (takes.length) getElement("name").value = "";
}

async function startRecording(label) {
  audioContext ??= new AudioContext(); // this can block the page for seconds, so it must precede the countdown
  await camera.startCamera();
  if (!state.isCameraOn) return showMessage("record-message", getElement("camera-message").textContent, true);
  showMessage("record-message", "");
  updateState({ isRecording: true });
  const settings = ["count", "seconds", "pause"].map((id) => getElement(id).valueAsNumber);
  const savedTakes = await recordTakes(label, ...settings);
  updateState({ isRecording: false });
  showCue();
  const problem = getElement("record-message").textContent;
  reportAddedTakes(savedTakes, [EMPTY_TAKE_MESSAGE, STALL_MESSAGE].includes(problem) ? [problem] : []);
}

getElement("recording").onsubmit = (event) => {
  event.preventDefault();
  const input = getElement("name");
  input.value = input.value.trim();
  if (isSubmitting || !input.reportValidity()) return;
  isSubmitting = true;
  startRecording(resolveLabel(input.value)).finally(() => (isSubmitting = false));
};
getElement("record-button").onclick = (event) => {
  if (!state.isRecording) return;
  event.preventDefault();
  updateState({ isRecording: false });
};
addEventListener("keydown", ({ key }) => key === "Escape" && updateState({ isRecording: false }));
watchState(["isRecording"], () => setText("record-button", state.isRecording ? "Stop" : "Record"));

watchState(["status", "takes"], () => {
  getElement("names").replaceChildren(...[...collectClassNames()].map((value) => createElement("option", { value })));
});
