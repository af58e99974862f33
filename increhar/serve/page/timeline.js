// Mark one span of a long recording, search for more like it, and turn the accepted matches into takes.

import { fetchApi } from "./api.js";
import { FPS } from "./camera.js";
import { createElement, formatCount, formatPercent, getElement, setText, showMessage } from "./dom.js";
import { createReplayButton } from "./figure.js";
import { reportAddedTakes } from "./record.js";
import { addTakes, resolveLabel } from "./takes.js";

const MAX_TAKE_SECONDS = Number(getElement("seconds").max);
const MIN_TAKE_SECONDS = Number(getElement("seconds").min);
const MATCH_COUNT = 20;
let recording;
let matches = []; // { start, end, checkbox }

const countFrames = (clip) => clip.points[0].length;
const getFps = (clip) => clip.fps ?? FPS;

export const isLongRecording = (clip) => !clip.label && countFrames(clip) > MAX_TAKE_SECONDS * getFps(clip);

function formatTime(frame) {
  const tenths = Math.round((10 * frame) / getFps(recording));
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

function getMarkedSpan() {
  const start = getElement("mark-start").valueAsNumber;
  return { start, end: Math.min(start + getElement("mark-length").valueAsNumber, countFrames(recording)) };
}

const extractSpanClip = ({ start, end }) => ({
  ...recording,
  points: recording.points.map((person) => person.slice(start, end)),
  name: `${recording.name.slice(0, 180)} ${start}-${end}`,
});

function renderBar() {
  const createSegment = ({ start, end }, className) => {
    const [left, width] = [start, end - start].map((frames) => `${(100 * frames) / countFrames(recording)}%`);
    const segment = createElement("span", { className });
    Object.assign(segment.style, { left, width });
    return segment;
  };
  const segments = matches.map((match) => createSegment(match, match.checkbox.checked ? "accepted" : ""));
  getElement("timeline-bar").replaceChildren(...segments, createSegment(getMarkedSpan(), "marked"));
}

function renderMark() {
  const span = getMarkedSpan();
  setText("mark-start-time", formatTime(span.start));
  setText("mark-length-time", formatTime(span.end - span.start));
  getElement("marked-replay").replaceChildren(createReplayButton(extractSpanClip(span), "Replay the marked span"));
  getElement("marked-replay").firstChild.click();
  renderBar();
}

function showMatches(spans) {
  matches = spans.map((span) => {
    const checkbox = createElement("input", { type: "checkbox", checked: !span.similarity, onchange: renderBar });
    return { ...span, checkbox };
  });
  const cards = matches.map((match) => {
    const time = formatTime(match.start);
    const caption = match.similarity ? `${formatPercent(match.similarity)} similar` : "marked";
    const replayButton = createReplayButton(extractSpanClip(match), `Replay the span at ${time}`);
    const label = createElement("label", {}, match.checkbox, time);
    return createElement("span", {}, replayButton, label, createElement("small", {}, caption));
  });
  getElement("matches").replaceChildren(...cards);
  getElement("match-naming").hidden = !matches.length;
  renderBar();
}

export function openTimeline(clip) {
  recording = clip;
  const toFrames = (seconds) => Math.ceil(seconds * getFps(clip));
  const min = toFrames(MIN_TAKE_SECONDS);
  Object.assign(getElement("mark-start"), { max: countFrames(clip) - min, value: 0 });
  Object.assign(getElement("mark-length"), { min, max: toFrames(MAX_TAKE_SECONDS) });
  getElement("mark-length").value = toFrames(getElement("seconds").valueAsNumber || MIN_TAKE_SECONDS);
  setText("timeline-title", `${clip.name}, ${formatTime(countFrames(clip))}`);
  showMessage("record-message", "Mark one performance of the movement, and find more like it.");
  getElement("timeline").hidden = false;
  showMatches([]);
  renderMark();
}

async function searchRecording() {
  const searched = recording;
  const span = getMarkedSpan();
  showMessage("record-message", "Searching…");
  const clips = [{ ...recording, spans: [span] }];
  const found = await fetchApi("search", { method: "POST", clips, query: { top: MATCH_COUNT } });
  if (searched !== recording) return;
  const isMarked = ({ start, end }) => start + end > 2 * span.start && start + end < 2 * span.end;
  const others = found.filter((match) => match.similarity > 0 && !isMarked(match));
  showMatches([span, ...others]);
  showMessage("record-message", `Found ${formatCount(others.length, "span")}. Tick those that show the movement.`);
}

function closeTimeline() {
  recording = null;
  getElement("timeline").hidden = true;
  showMessage("record-message", "");
}

getElement("mark-start").oninput = renderMark;
getElement("mark-length").oninput = renderMark;
getElement("timeline-bar").onclick = ({ clientX, currentTarget }) => {
  const { left, width } = currentTarget.getBoundingClientRect();
  getElement("mark-start").value = ((clientX - left) / width) * countFrames(recording);
  renderMark();
};
getElement("close-timeline").onclick = closeTimeline;
getElement("search").onclick = async ({ target }) => {
  target.disabled = true;
  await searchRecording().catch((error) => showMessage("record-message", error.message, true));
  target.disabled = false;
};
getElement("timeline").onsubmit = async (event) => {
  event.preventDefault();
  const label = resolveLabel(getElement("match-name").value.trim());
  const clips = matches.filter(({ checkbox }) => checkbox.checked).map((span) => ({ ...extractSpanClip(span), label }));
  if (!clips.length) return showMessage("record-message", "No span is ticked.", true);
  getElement("match-name").value = "";
  showMatches([]); // the recording stays open, for its other movements
  reportAddedTakes(await addTakes(clips.map((clip) => ({ clip, digest: clip.name }))), []);
};
