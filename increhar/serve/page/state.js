// The state that the page's modules share, and subscriptions to its changes.

export const state = {
  status: { version: null, classes: [], layout: null }, // from /api/status
  hasStatus: false, // whether `status` came from the server
  versions: [],
  progress: null,
  layouts: {},
  layout: "mediapipe33", // the model's, or the one selected for the first version
  dimensions: null,
  takes: [],
  countedClass: null,
  isCameraOn: false,
  isRecording: false,
  isChangeRunning: false,
};

const subscriptions = [];

export function updateState(updates) {
  const changedKeys = Object.keys(updates).filter((key) => updates[key] !== state[key]);
  Object.assign(state, updates);
  for (const { keys, listener } of subscriptions) if (keys.some((key) => changedKeys.includes(key))) listener();
}

/** Calls `listener` now, and whenever the state changes at one of `keys`. */
export function watchState(keys, listener) {
  subscriptions.push({ keys, listener });
  listener();
}
