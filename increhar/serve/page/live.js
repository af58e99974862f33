// List the detected events, and teach corrections of them.

import * as camera from "./camera.js";
import { runChanges } from "./changes.js";
import { getCountCue } from "./counting.js";
import { createElement, formatCount, formatPercent, getElement, setText } from "./dom.js";
import { createReplayButton } from "./figure.js";
import { showCue } from "./record.js";
import { state, watchState } from "./state.js";

const MAX_LISTED_EVENTS = 30;
// The context of an event's clip. The trailing context is short, because the next activity may have started there.
const LEADING_CONTEXT_FRAMES = 2 * camera.FPS;
const TRAILING_CONTEXT_FRAMES = 0.3 * camera.FPS;
const CUE_DURATION_FRAMES = 2 * camera.FPS;
const CUE_TIMEOUT_MILLISECONDS = 2000; // without a reply, the cue is out of date
const correctionsByRow = new WeakMap(); // { label, version }
const versionsByNumber = new Map(); // also those that `gc` has since deleted
let lastEvent = { end: 0, reported: -Infinity };
let cueTimeoutId;

function addEventRow(event) {
  const start = Math.min(event.start, Math.max(lastEvent.end, event.start - LEADING_CONTEXT_FRAMES));
  const clip = camera.extractClip(start, event.end + TRAILING_CONTEXT_FRAMES, event.repeats);
  const repeats = formatCount(event.repeats.length, "repeat");
  const details = `${repeats}, ${formatPercent(event.confidence)} confidence, at ${new Date().toLocaleTimeString()}`;
  const onclick = () => openCorrectionDialog(event, clip, row);
  const button = createElement("button", { disabled: state.isChangeRunning, onclick }, "That was wrong");
  const summary = createElement("span", {}, createElement("b", {}, event.label), createElement("small", {}, details));
  const row = createElement("li", {}, summary, ...(clip ? [button, createElement("output", { hidden: true })] : []));
  getElement("events").prepend(row);
  getElement("events").scrollTop = 0;
  getElement("events").children[MAX_LISTED_EVENTS]?.remove();
  lastEvent = event;
}

/** Returns whether the version in use derives from the correction's `version`, and its class was not rolled back. */
function isCorrectionInUse({ label, version }) {
  let number = state.status.version;
  while (number > version) {
    const { action, restored, taught, removed } = versionsByNumber.get(number) ?? {};
    const isRestored = action === "rollback" || (restored && [...taught, ...removed].includes(label || "(background)"));
    number = isRestored ? restored : number - 1;
  }
  return number === version && (!label || state.status.classes.includes(label));
}

function renderCorrections() {
  for (const info of state.versions) versionsByNumber.set(info.version, info);
  for (const button of getElement("events").querySelectorAll("button")) {
    const correction = correctionsByRow.get(button.parentElement);
    const isInUse = Boolean(correction) && isCorrectionInUse(correction);
    Object.assign(button, { hidden: isInUse, disabled: state.isChangeRunning });
    const textContent = isInUse ? `Corrected to ${correction.label || "none"}` : "";
    if (correction) Object.assign(button.nextSibling, { hidden: !isInUse, textContent });
  }
}

function openCorrectionDialog(event, clip, row) {
  const dialog = getElement("correction");
  const otherClasses = state.status.classes.filter((name) => name !== event.label);
  const options = [...otherClasses.map((name) => new Option(name, name)), new Option("none of the movements", "")];
  getElement("true-label").replaceChildren(...options);
  getElement("event-replay").replaceChildren(createReplayButton(clip, "Replay the event"));
  dialog.returnValue = "";
  dialog.onclose = () => {
    if (!dialog.returnValue) return;
    const label = getElement("true-label").value;
    const route = label ? "add-clips" : "add-background";
    const clips = [label ? { ...clip, label } : { ...clip, spans: [] }];
    const failureAdvice = "To try again, press “That was wrong”.";
    runChanges("live-message", failureAdvice, async (postChange) => {
      correctionsByRow.set(row, { label, version: await postChange(route, { clips }) });
    });
  };
  dialog.showModal();
  getElement("event-replay").firstChild.click();
}

camera.replies.addEventListener("reply", ({ detail: { frame, events, ongoing, current = [], version } }) => {
  if (state.isRecording) return;
  events.filter((event) => event.state === "ended").forEach(addEventRow);
  if (!state.isCameraOn) return;
  const countCue = getCountCue();
  const activity = current.find(({ label }) => label);
  if (countCue) {
    showCue(...countCue, "detected");
  } else if (ongoing.length) {
    showCue(`${ongoing[0].label}? × ${ongoing[0].repeats.length}`, "A guess, until the movement ends", "guess");
  } else if (frame != null && frame - lastEvent.reported < CUE_DURATION_FRAMES) {
    showCue(`${lastEvent.label} × ${lastEvent.repeats.length}`, "", "detected");
  } else if (activity) {
    showCue(`${activity.label}?`, "Happening now", "guess");
  } else {
    showCue("", version ? "Watching…" : "");
  }
  clearTimeout(cueTimeoutId);
  cueTimeoutId = setTimeout(() => state.isRecording || showCue(), CUE_TIMEOUT_MILLISECONDS);
});

watchState(["isCameraOn"], () => showCue());
watchState(["versions", "isChangeRunning"], renderCorrections);
watchState(["status", "isCameraOn"], () => {
  const instruction = state.isCameraOn ? "Do a movement. It is listed here when it has ended." : "Start the camera.";
  if (!state.hasStatus) return;
  setText("live-aside", state.status.version ? instruction : "Once it is taught, it recognises you here.");
});
