// The takes that are not yet taught. They are stored in IndexedDB as { key, clip, digest, chosen }, so they
// survive a reload and are shared by all tabs.

import { createElement, formatCount, getElement, setText, showMessage } from "./dom.js";
import { createReplayButton } from "./figure.js";
import { state, updateState, watchState } from "./state.js";

const STORAGE_ERROR_MESSAGE = "This browser cannot save takes. Teach them before you leave the page.";
const replayButtonCache = new WeakMap(); // by take, so that a take is drawn once
const tabChannel = new BroadcastChannel("takes");
const discardedTakes = []; // the undo stack

const compareTakes = (first, second) => indexedDB.cmp(first.key, second.key);

export async function loadTakes() {
  const loadedTakes = new Map(state.takes.map((take) => [String(take.key), take]));
  const storedTakes = (await runTransaction((store) => store.getAll())) ?? state.takes;
  const takes = storedTakes.map((take) => loadedTakes.get(String(take.key)) ?? take);
  updateState({ takes, layout: state.status.layout ?? takes.find((take) => take.chosen)?.chosen ?? state.layout });
}

/**
 * Adds the `entries` ({ clip, digest }) that are not copies of a pending take, and returns those.
 * `chosen` is the layout selected on the page if the clip has that layout. Such a take locks the selection.
 */
export async function addTakes(entries) {
  const digests = new Set(state.takes.map((take) => take.digest));
  const names = new Set(state.takes.map((take) => take.clip.name));
  const newEntries = entries.filter(({ digest }) => !digest || (!digests.has(digest) && digests.add(digest)));
  const takes = newEntries.map(({ clip, digest }, index) => {
    let { name } = clip;
    for (let number = 2; names.has(name); number++) name = `${clip.name.slice(0, 190)} (${number})`;
    names.add(name);
    const chosen = clip.layout === state.layout ? state.layout : null;
    return { key: [Date.now(), index, Math.random()], clip: { ...clip, name }, digest, chosen };
  });
  await storeTakes(takes);
  return newEntries;
}

async function storeTakes(takes) {
  updateState({ takes: [...state.takes, ...takes].sort(compareTakes) });
  await runTransaction((store) => takes.forEach((take) => store.put(take, take.key)));
  tabChannel.postMessage(null);
}

export async function removeTakes(takes) {
  updateState({ takes: state.takes.filter((take) => !takes.includes(take)) });
  await runTransaction((store) => takes.forEach((take) => store.delete(take.key)));
  tabChannel.postMessage(null);
}

/** Like the server, this ignores case, whitespace and Unicode normalisation form. */
const normalizeLabel = (label) => label.normalize("NFKC").toUpperCase().toLowerCase().replace(/\s/g, "");

/** Returns the spelling of `label` that a class or the earliest pending take has. */
export function resolveLabel(label) {
  const knownLabels = new Set([...state.status.classes, ...state.takes.map((take) => take.clip.label)]);
  return [...knownLabels].find((knownLabel) => normalizeLabel(knownLabel) === normalizeLabel(label)) ?? label;
}

export const groupTakesByLabel = () => Map.groupBy(state.takes, (take) => resolveLabel(take.clip.label));

/** Resolves to the result of the request that `accessStore` returns, after the transaction has committed. */
function runTransaction(accessStore) {
  return new Promise((resolve, reject) => {
    const openRequest = indexedDB.open("increhar");
    openRequest.onupgradeneeded = () => openRequest.result.createObjectStore("takes");
    openRequest.onerror = reject;
    openRequest.onsuccess = () => {
      const transaction = openRequest.result.transaction("takes", "readwrite");
      const request = accessStore(transaction.objectStore("takes"));
      transaction.oncomplete = () => resolve(request?.result);
      transaction.onabort = reject;
      openRequest.result.close();
    };
  }).catch(() => showMessage("record-message", STORAGE_ERROR_MESSAGE, true));
}

async function discardTake(take) {
  const focusIndex = [...getElement("takes").querySelectorAll(".discard")].indexOf(document.activeElement);
  discardedTakes.push(take);
  const removal = removeTakes([take]);
  const remainingButtons = getElement("takes").querySelectorAll(".discard");
  (remainingButtons[focusIndex] ?? remainingButtons[focusIndex - 1] ?? getElement("record-button")).focus();
  await removal;
}

export function clearUndoStack() {
  discardedTakes.length = 0;
  renderUndoRow();
}

function renderUndoRow() {
  const take = discardedTakes.at(-1);
  getElement("undo-row").hidden = !take;
  setText("discarded-take", take ? `Discarded ${take.clip.name}.` : "");
}

function undoDiscard() {
  const take = discardedTakes.pop();
  const hasCopy = take.digest && state.takes.some(({ digest }) => digest === take.digest);
  storeTakes(hasCopy ? [] : [take]);
  if (!discardedTakes.length) getElement("record-button").focus();
}

function createTakeCard(take, index, label) {
  const title = `take ${index + 1} of ${label}`;
  if (!replayButtonCache.has(take)) replayButtonCache.set(take, createReplayButton(take.clip, ""));
  const replayLabel = `Replay ${title}`;
  const replayButton = Object.assign(replayButtonCache.get(take), { title: replayLabel, ariaLabel: replayLabel });
  const properties = {
    className: "discard",
    title: "Discard",
    ariaLabel: `Discard ${title}`,
    disabled: state.isChangeRunning,
    onclick: () => discardTake(take),
  };
  const caption = createElement("small", {}, take.clip.name);
  return createElement("span", {}, replayButton, createElement("button", properties, "×"), caption);
}

tabChannel.onmessage = loadTakes;
getElement("undo").onclick = undoDiscard;
watchState(["takes"], renderUndoRow);
watchState(["takes", "layouts", "isChangeRunning"], () => {
  if (!state.layouts[state.layout]) return; // the layouts have not loaded yet
  const groups = [...groupTakesByLabel()].flatMap(([label, takes]) => [
    createElement("h3", {}, `${label}: ${formatCount(takes.length, "take")}`),
    createElement("div", { className: "takes" }, ...takes.map((take, index) => createTakeCard(take, index, label))),
  ]);
  getElement("takes").replaceChildren(...groups);
});
