// Run changes of the model, and show their progress and results.

import { fetchApi } from "./api.js";
import { formatCount, formatList, formatPercent, getElement, setText, showMessage } from "./dom.js";
import { state, updateState, watchState } from "./state.js";
import { refreshStatus } from "./status.js";

const ACTION_VERBS = { init: "learned", "add-class": "learned", "add-clips": "learned more of" };
const IDLE_POLL_MILLISECONDS = 100;

/**
 * Calls `submitChanges` with a function that posts one change and returns the new version's number. The element
 * `outputId` shows each result, or the error followed by `failureAdvice`.
 */
export async function runChanges(outputId, failureAdvice, submitChanges) {
  const abortController = new AbortController();
  const reports = [];
  getElement("cancel").onclick = () => abortController.abort();
  showMessage(outputId, "");
  updateState({ isChangeRunning: true });
  let hasFailed = false;
  try {
    await submitChanges(async (route, options) => {
      const previousVersion = state.versions.at(-1)?.version ?? 0;
      try {
        const change = await fetchApi(route, { method: "POST", signal: abortController.signal, ...options });
        reports.push(formatChangeReport(change));
        await refreshStatus();
        return change.version;
      } catch (error) {
        const committed = error.name === "AbortError" && (await findCommittedVersion(route, options, previousVersion));
        if (!committed) throw error;
        const summary = summarizeChange(committed.action, committed.taught, committed.restored);
        reports.push(`It was too late to cancel. Version ${committed.version} ${summary}.`);
        return committed.version;
      }
    });
  } catch (error) {
    reports.push(`${error.name === "AbortError" ? "Cancelled." : error.message}\n${failureAdvice}`);
    hasFailed = true;
  }
  await refreshStatus();
  updateState({ isChangeRunning: false });
  showMessage(outputId, reports.join("\n\n"), hasFailed);
  if (document.activeElement === document.body || document.activeElement.disabled) getElement(outputId).focus();
}

/** Waits until the server has stopped a cancelled request, and returns the version that it committed, if any. */
async function findCommittedVersion(route, { query = {}, clips = [] }, previousVersion) {
  while ((await fetchApi("status")).progress) {
    await new Promise((resolve) => setTimeout(resolve, IDLE_POLL_MILLISECONDS));
  }
  const versions = await fetchApi("versions");
  return versions.find(
    ({ version, action, restored, classes }) =>
      version > previousVersion &&
      (action === "init" ? "add-class" : action) === route &&
      restored === (query.to ?? null) &&
      clips.every(({ label }) => !label || classes.includes(label)),
  );
}

/** Returns a phrase that describes a change, or the change that created a version. */
export function summarizeChange(action, taughtClasses, restoredVersion) {
  if (restoredVersion) return `restored ${action === "rollback" ? "" : "an expert of "}version ${restoredVersion}`;
  if (ACTION_VERBS[action] && taughtClasses.length) return `${ACTION_VERBS[action]} ${formatList(taughtClasses)}`;
  return action === "add-background" ? "learned what to ignore" : action;
}

function formatChangeReport(change) {
  const { version, action, classes, clusters, restored, seconds, scores, experts, members, notes } = change;
  const excludeBackground = (names) => names.filter((name) => name !== "(background)");
  const taughtClasses = action === "init" ? excludeBackground(Object.keys(clusters)) : classes;
  const heading = `Version ${version} ${summarizeChange(action, taughtClasses, restored)} in ${Math.ceil(seconds)} s.`;
  if (restored) return heading;
  const trainedExperts = experts.map(
    (expert) => `expert ${expert} (${formatList(excludeBackground(members[expert] ?? []), 3) || "what to ignore"})`,
  );
  const suffix = Object.keys(members).length > experts.length ? " The other experts are unchanged." : "";
  return [heading, ...formatScores(scores), `It trained ${formatList(trainedExperts)}.${suffix}`, ...notes].join("\n");
}

function formatScores({ overall, leave_one_out: leaveOneOut, old_before: before, old_after: after, taught }) {
  const lines = [];
  if (overall.accuracy != null) {
    const takes = formatCount(overall.clips, "take");
    const live = overall.found == null ? "" : `, and found ${formatPercent(overall.found)} when they were played live`;
    lines.push(`Tested on ${takes}, it named ${formatPercent(overall.accuracy)} correctly${live}.`);
  }
  if (leaveOneOut?.accuracy != null) {
    const takes = formatCount(leaveOneOut.clips, "take");
    const accuracy = formatPercent(leaveOneOut.accuracy);
    lines.push(`Testing each of ${takes} against the others, it named ${accuracy} correctly.`);
  }
  if (!lines.length) lines.push("There is no score yet. More takes of each movement give one.");
  if (before.accuracy != null && after.accuracy != null) {
    const comparison = `${formatPercent(before.accuracy)} before, ${formatPercent(after.accuracy)} now`;
    lines.push(`The earlier movements, on ${formatCount(after.clips, "take")}: ${comparison}.`);
  }
  for (const { name, confused_with: otherNames } of taught) {
    if (otherNames.length) lines.push(`It confuses ${name} with ${formatList(otherNames)}. More takes of both help.`);
  }
  return lines;
}

// Leaving the page would cancel a running change.
addEventListener("beforeunload", (event) => state.isChangeRunning && event.preventDefault());
watchState(["progress", "isChangeRunning"], () => {
  const { step = "Starting", done, total } = state.progress ?? {};
  getElement("progress-row").hidden = !state.isChangeRunning && !state.progress;
  getElement("cancel").hidden = !state.isChangeRunning;
  setText("step", `${step}…`);
  if (total) getElement("progress").value = done / total;
  else getElement("progress").removeAttribute("value");
});
