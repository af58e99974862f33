// Count the repeats of one exercise, and list how each compares with its takes.

import * as camera from "./camera.js";
import { createElement, formatPercent, getElement } from "./dom.js";
import { state, updateState, watchState } from "./state.js";

const MAX_LISTED_REPEATS = 50;
let lastRepeat = null;

function formatDeviation({ angle, degrees }) {
  return `${angle.replaceAll("_", " ")} bent ${Math.round(Math.abs(degrees))}° ${degrees < 0 ? "less" : "more"}`;
}

const formatRange = ({ range }) => `${formatPercent(range)} of the range`;

/** Returns the text and the caption of the cue while an exercise is counted. */
export function getCountCue() {
  if (!state.countedClass) return null;
  const details = lastRepeat ? [formatRange(lastRepeat), ...lastRepeat.deviations.slice(0, 1).map(formatDeviation)] : [];
  return [`${state.countedClass} × ${lastRepeat?.count ?? 0}`, details.join(", ")];
}

function addRepeatRow(repeat) {
  const { count, seconds, similarity, deviations } = repeat;
  const title = `${count}: ${seconds.toFixed(1)} s, ${formatRange(repeat)}, ${formatPercent(similarity)} similar`;
  const details = createElement("small", {}, deviations.map(formatDeviation).join(", "));
  getElement("repeats").prepend(createElement("li", {}, createElement("span", {}, title, details)));
  getElement("repeats").children[MAX_LISTED_REPEATS]?.remove();
  lastRepeat = repeat;
}

camera.replies.addEventListener("reply", ({ detail: { repeats = [] } }) => {
  repeats.filter(({ label }) => label === state.countedClass).forEach(addRepeatRow);
});
getElement("counted-class").onchange = ({ target }) => updateState({ countedClass: target.value || null });

watchState(["countedClass"], () => getElement("repeats").replaceChildren());
watchState(["countedClass", "isCameraOn"], () => (lastRepeat = null));
watchState(["status", "countedClass"], () => {
  const { classes } = state.status;
  if (!classes.includes(state.countedClass)) updateState({ countedClass: null });
  const options = classes.map((name) => new Option(name, name, false, name === state.countedClass));
  getElement("counted-class").replaceChildren(new Option("nothing", ""), ...options);
  getElement("counting").hidden = !classes.length;
});
