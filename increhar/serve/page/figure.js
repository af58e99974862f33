// Draw skeletons, with the left side in blue and the right side in orange. A joint of zeros is missing.

import { createElement } from "./dom.js";
import { state } from "./state.js";

const HIDDEN_BONES = /eye|_ear|mouth|face|hand_base .*hand_base/; // the face, and the link between two hands

export const isTracked = (joint) => joint.some(Boolean);

const getJointColour = (name) => (name.includes("left") ? "#4dabf7" : name.includes("right") ? "#ffa94d" : "#fff");

/** Draws `poses`, each of shape (joints, coordinates). `projectJoint` maps a joint to canvas pixels. */
export function drawPoses(canvas, layout, poses, projectJoint = (joint) => joint) {
  const context = canvas.getContext("2d");
  const { joints: names = [], edges = [] } = state.layouts[layout] ?? {};
  context.clearRect(0, 0, canvas.width, canvas.height);
  context.lineCap = "round";
  context.lineWidth = 5;
  for (const pose of poses.filter(({ length }) => length === names.length)) {
    for (const [from, to] of edges) {
      if (!isTracked(pose[from]) || !isTracked(pose[to]) || HIDDEN_BONES.test(`${names[from]} ${names[to]}`)) continue;
      context.strokeStyle = getJointColour(names[to]);
      context.beginPath();
      for (const index of [from, to]) context.lineTo(...projectJoint(pose[index]).slice(0, 2));
      context.stroke();
    }
  }
}

/** Returns a `projectJoint` function that draws `joints` upright, scaled to fill `canvas`. */
export function createProjection(canvas, joints, up = "-y") {
  const toPlane = (joint) => [joint[0], joint[up.endsWith("z") ? 2 : 1] * (up.startsWith("-") ? 1 : -1)];
  const points = joints.filter(isTracked).map(toPlane);
  const computeBound = (selectValue) =>
    points.reduce((bound, point) => bound.map((value, axis) => selectValue(value, point[axis])), points[0]);
  const minimum = computeBound(Math.min);
  const maximum = computeBound(Math.max);
  const size = [canvas.width, canvas.height];
  const scale = minimum && 0.88 * Math.min(...size.map((side, axis) => side / (maximum[axis] - minimum[axis])));
  return (joint) =>
    toPlane(joint).map((value, axis) => size[axis] / 2 + (value - (minimum[axis] + maximum[axis]) / 2) * scale);
}

/** Returns a button that shows the middle frame of `clip`, and plays the clip on click or hover. */
export function createReplayButton(clip, label) {
  const canvas = createElement("canvas", { width: 160, height: 200 });
  const start = clip.spans?.[0].start ?? 0;
  const end = clip.spans?.at(-1).end ?? clip.points[0].length;
  const frames = clip.points[0]
    .slice(start, end)
    .map((_, offset) => clip.points.map((person) => person[start + offset]));
  const projectJoint = createProjection(canvas, frames.flat(2), clip.up);
  const drawFrame = (frame) => {
    const lastTrackedPoses = frames.findLast((poses, index) => index <= frame && poses.flat().some(isTracked)) ?? [];
    drawPoses(canvas, clip.layout ?? state.layout, lastTrackedPoses, projectJoint);
  };
  let animationId;
  const playClip = () => {
    const startTime = performance.now();
    const drawNextFrame = () => {
      const frame = ((performance.now() - startTime) / 1000) * (clip.fps ?? 30);
      drawFrame(frame < frames.length ? frame : frames.length / 2);
      if (frame < frames.length) animationId = requestAnimationFrame(drawNextFrame);
    };
    cancelAnimationFrame(animationId);
    drawNextFrame();
  };
  drawFrame(frames.length / 2);
  const properties = { type: "button", className: "replay", title: label, ariaLabel: label };
  return createElement("button", { ...properties, onclick: playClip, onpointerenter: playClip }, canvas);
}
