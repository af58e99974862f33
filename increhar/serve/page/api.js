// Requests to the server's HTTP API.

import { formatError } from "./references.js";

const CONNECTION_LOST_MESSAGE =
  "The server does not respond. Check that “increhar serve” is running; this page reconnects automatically.";

/** Returns the URL of `route`, with the entries of `query` that are not null or undefined. */
export function buildApiUrl(route, query) {
  const url = new URL(`api/${route}`, location.href);
  url.search = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  return url;
}

/** Returns parsed JSON or a blob. Throws an error with a message for the user, and the HTTP code as `status`. */
export async function fetchApi(route, { query = {}, clips, ...options } = {}) {
  const headers = sessionStorage.token ? { Authorization: `Bearer ${sessionStorage.token}` } : {};
  if (clips) options.body = new Blob([JSON.stringify({ clips })], { type: "application/json" });
  const response = await fetch(buildApiUrl(route, query), { headers, ...options }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error(CONNECTION_LOST_MESSAGE);
  });
  const isJson = response.headers.get("Content-Type") === "application/json";
  if (response.ok) return isJson ? response.json() : response.blob();
  const { detail, references } = isJson
    ? await response.json()
    : { detail: `The server failed (${response.status}). See its terminal.` };
  throw Object.assign(new Error(formatError(detail, references)), { status: response.status });
}
