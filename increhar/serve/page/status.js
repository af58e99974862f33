// Poll the server's status, so that the page shows changes from any client.

import { fetchApi } from "./api.js";
import { getElement, setText } from "./dom.js";
import { state, updateState } from "./state.js";

const TIMEOUT_MILLISECONDS = 20_000;
let lastRefresh = Promise.resolve();

/** Refreshes run in sequence, so that an older response never replaces a newer one. */
export const refreshStatus = () => (lastRefresh = lastRefresh.then(loadStatus));

async function loadStatus() {
  const options = { signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS) };
  try {
    const { progress, ...status } = await fetchApi("status", options);
    if (JSON.stringify(status) !== JSON.stringify(state.status)) {
      const layouts = await fetchApi("layouts", options);
      const versions = await fetchApi("versions", options);
      const layout = status.layout ?? state.layout;
      updateState({ layouts, versions, status, hasStatus: true, layout, dimensions: status.dimensions });
    }
    updateState({ progress });
    setText("problem", status.problem ?? "");
    getElement("sign-in").hidden = true;
  } catch (error) {
    const isUnauthorized = error.status === 401;
    const tokenMessage = sessionStorage.token ? "That is not the server's token. Type it again." : "";
    getElement("sign-in").hidden = !isUnauthorized;
    setText("problem", isUnauthorized ? tokenMessage : error.message);
    updateState({ progress: null });
  }
}

export async function pollStatus() {
  await refreshStatus();
  setTimeout(pollStatus, state.isChangeRunning ? 250 : 1000);
}

getElement("sign-in").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.token = getElement("token").value;
  refreshStatus();
};
