// Send the camera's images to the server, and draw and buffer the poses that it returns.

import { buildApiUrl } from "./api.js";
import { getElement, setText, showMessage } from "./dom.js";
import { createProjection, drawPoses, isTracked } from "./figure.js";
import { formatError } from "./references.js";
import { state, updateState, watchState } from "./state.js";

export const FPS = 30;
export const MIN_TRACKED_FRAMES = 2; // in a clip
export const replies = new EventTarget();
const MAX_BUFFERED_FRAMES = 120 * FPS;
const MAX_IMAGE_SIDE = 640; // pixels
const CAMERA_ERROR_MESSAGES = {
  NotAllowedError: "The browser refused the camera. Allow it with the icon in the address bar, and start it again.",
  NotFoundError: "No camera was found. Plug one in and start it again, or drop files below.",
  NotReadableError: "Another program is using the camera. Close it, and start the camera again.",
};
const INSECURE_CONTEXT_MESSAGE =
  "A browser allows the camera only on localhost or over HTTPS. Run “increhar serve” with --cert and --key.";

const video = getElement("video");
const captureCanvas = document.createElement("canvas");
const posesByFrame = new Map();
let pendingStart;
let activeSocket;
let poseLayout;
let isAwaitingReply;
let lastFrameWithoutHint;
let lastSentFrame = -1;

/** Frame numbers are derived from the clock, so frames that a slow machine skips count as lost. */
export const getCurrentFrame = () => Math.floor((performance.now() * FPS) / 1000);

/** Returns how many frames in [start, end) the server has replied to, with or without a person. */
export const countReceivedFrames = (start, end = Infinity) =>
  [...posesByFrame.keys()].filter((frame) => frame >= start && frame < end).length;

/** Returns the poses of frames [start, end) as a clip, or null if too few frames within `spans` have a person. */
export function extractClip(start, end, spans) {
  const frames = Array.from({ length: end - start }, (_, offset) => posesByFrame.get(start + offset));
  const receivedPoses = frames.slice(spans[0].start - start, spans.at(-1).end - start).filter(Boolean);
  const trackedCount = receivedPoses.filter((pose) => pose.some(isTracked)).length;
  if (trackedCount < Math.max(MIN_TRACKED_FRAMES, receivedPoses.length / 3)) return null;
  const emptyPose = receivedPoses[0].map((joint) => joint.map(() => 0));
  return {
    points: [frames.map((pose) => pose ?? emptyPose)],
    spans: spans.map((span) => ({ start: span.start - start, end: span.end - start })),
    name: `camera ${new Date().toLocaleString("sv").replaceAll(":", "")}`, // as in "camera 2027-01-31 093000"
    layout: poseLayout,
    fps: FPS,
  };
}

/** Concurrent calls share one request, so that only one stream is opened. */
export async function startCamera() {
  if (!state.isCameraOn) await (pendingStart ??= openCamera().finally(() => (pendingStart = null)));
}

async function openCamera() {
  if (!navigator.mediaDevices) {
    showMessage("camera-message", INSECURE_CONTEXT_MESSAGE, true);
    return;
  }
  try {
    video.srcObject = await navigator.mediaDevices.getUserMedia({ video: { width: 640, facingMode: "user" } });
    await video.play();
  } catch (error) {
    const message = CAMERA_ERROR_MESSAGES[error.name] ?? `The camera failed (${error.message}). Start it again.`;
    stopCamera(message);
    return;
  }
  const [track] = video.srcObject.getTracks();
  track.onended = () => stopCamera("The camera has stopped. Check its cable, and start it again.");
  showMessage("camera-message", "");
  updateState({ isCameraOn: true });
}

function stopCamera(reason = "") {
  for (const track of video.srcObject?.getTracks() ?? []) track.stop();
  video.srcObject = null;
  showMessage("camera-message", reason, true);
  updateState({ isCameraOn: false });
}

const dispatchReply = (reply) => replies.dispatchEvent(new CustomEvent("reply", { detail: reply }));

/** Ends the stream. The server replies with the events that were still in progress, and then closes `socket`. */
function finishStream(socket) {
  socket.onclose = null;
  socket.onmessage = null;
  if (socket.readyState !== WebSocket.OPEN || state.isRecording) return socket.close();
  socket.onmessage = ({ data }) => dispatchReply(JSON.parse(data));
  socket.send(JSON.stringify({ end: true }));
}

function reconnectSocket() {
  if (activeSocket) finishStream(activeSocket);
  activeSocket = null;
  drawPoses(getElement("overlay"), null, []);
  setText("hint", state.isCameraOn ? "Looking for you…" : "The camera is off.");
  if (!state.isCameraOn) return;
  posesByFrame.clear();
  replies.dispatchEvent(new Event("connect"));
  const layout = state.status.version ? null : state.layout;
  const query = { fps: FPS, layout, count: state.countedClass, unknown: true, token: sessionStorage.token };
  const url = buildApiUrl("watch", query);
  const socket = new WebSocket(url.href.replace("http", "ws"));
  activeSocket = socket;
  isAwaitingReply = false;
  let lastError;
  socket.onmessage = ({ data }) => {
    const reply = JSON.parse(data);
    isAwaitingReply = false;
    lastError = reply.error && formatError(reply.error, reply.references);
    if (lastError) setText("hint", lastError);
    else handlePose(reply);
    dispatchReply(reply);
  };
  socket.onclose = ({ code }) => {
    if (code === 1008 && state.countedClass) {
      showMessage("live-message", lastError, true); // the class cannot be counted
      return updateState({ countedClass: null });
    }
    if (code === 1008 || code === 1013) return stopCamera(lastError); // rejected by the server, so a retry would fail
    drawPoses(getElement("overlay"), null, []);
    setText("hint", "The connection is lost. Trying again…");
    setTimeout(() => activeSocket === socket && reconnectSocket(), 2000);
  };
}

function sendFrame() {
  // Lower the frame rate while the first version trains, to leave it the CPU.
  const frameStep = state.isChangeRunning && !state.status.version ? FPS / 5 : 1;
  if (activeSocket?.readyState !== WebSocket.OPEN || isAwaitingReply) return;
  if (getCurrentFrame() < lastSentFrame + frameStep || !video.videoWidth) return;
  const scale = Math.min(1, MAX_IMAGE_SIDE / Math.max(video.videoWidth, video.videoHeight));
  captureCanvas.width = scale * video.videoWidth;
  captureCanvas.height = scale * video.videoHeight;
  captureCanvas.getContext("2d").drawImage(video, 0, 0, captureCanvas.width, captureCanvas.height);
  isAwaitingReply = true;
  lastSentFrame = getCurrentFrame();
  activeSocket.send(JSON.stringify({ frame: lastSentFrame, picture: captureCanvas.toDataURL("image/jpeg", 0.8) }));
}

function handlePose({ frame, pose, layout }) {
  posesByFrame.set(frame, pose);
  poseLayout = layout;
  for (const bufferedFrame of posesByFrame.keys()) {
    if (bufferedFrame > frame - MAX_BUFFERED_FRAMES) break;
    posesByFrame.delete(bufferedFrame);
  }
  const overlay = Object.assign(getElement("overlay"), { width: captureCanvas.width, height: captureCanvas.height });
  const isInMetres = pose[0].length === 3 && layout !== "hands42";
  drawPoses(overlay, layout, [pose], isInMetres ? createProjection(overlay, pose) : undefined);
  const hint = selectFramingHint(pose, layout);
  if (!hint) lastFrameWithoutHint = frame;
  setText("hint", frame - lastFrameWithoutHint < FPS / 2 ? "" : hint); // ignore dropouts shorter than 0.5 s
}

function selectFramingHint(pose, layout) {
  const jointNames = state.layouts[layout]?.joints ?? [];
  const countTracked = (suffix) =>
    jointNames.filter((name, index) => name.endsWith(suffix) && isTracked(pose[index])).length;
  const handsHint = countTracked("hand_base") ? "" : "Hold a hand up where the camera sees it.";
  if (layout === "hands42") return handsHint;
  if (!pose.some(isTracked)) return "Nobody is in view. Step in front of the camera.";
  if (countTracked("shoulder") < 2) return "Your shoulders are out of the picture. Step back.";
  if (countTracked("wrist") < 2) return "A hand is out of the picture. If it matters, step back.";
  return layout === "mediapipe-hands" ? handsHint : "";
}

getElement("camera").onclick = () => (state.isCameraOn ? stopCamera() : startCamera());
watchState(["isCameraOn"], () => setText("camera", state.isCameraOn ? "Stop the camera" : "Start the camera"));
watchState(["isCameraOn", "layout", "dimensions", "countedClass"], reconnectSocket);
setInterval(sendFrame, 250 / FPS);
