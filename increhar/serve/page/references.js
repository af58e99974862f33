// Replace the parameters and commands in the server's error messages with the labels of the page's controls.

const TEACH_COMMANDS = ["init", "add_class", "add_classes", "add_clips"];

/** Returns `message` with each of its `references` as a label, where the page has a control for it. */
export function formatError(message, references = []) {
  // Longest first, because "?layout=" is a prefix of "?layout=hands42".
  for (const reference of references.toSorted((first, second) => second.text.length - first.text.length)) {
    const label = findControlLabel(reference);
    if (label) message = message.replaceAll(reference.text, () => `“${label}”`);
    else if (!reference.command) message = removeOptionalAdvice(message, reference.text);
  }
  return message;
}

function findControlLabel({ text, command, parameters }) {
  if (command) {
    if (!text.includes("/api/")) return null; // only the command line can do this
    if (command === "rollback" && parameters.expert == null) {
      return parameters.to ? `Roll back to version ${parameters.to}` : "Roll back";
    }
    return TEACH_COMMANDS.includes(command) ? document.getElementById("teach-button").textContent : null;
  }
  const [[name, value]] = Object.entries(parameters);
  const control = document.querySelector(`[data-parameter="${name}"]`);
  const choice = [...(control?.elements ?? [])].find((input) => input.value === value);
  const label = value == null ? (control?.labels?.[0] ?? control?.querySelector("legend")) : choice?.labels[0];
  return label?.textContent.trim();
}

/** Removes the sentences that start with "If" and recommend `parameterText`, which the page cannot set. */
function removeOptionalAdvice(message, parameterText) {
  return message.replace(/ If [^.]*\./g, (sentence) => (sentence.includes(parameterText) ? "" : sentence));
}
